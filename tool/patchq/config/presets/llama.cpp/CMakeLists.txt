cmake_minimum_required(VERSION 3.26)
project(patchq_llama LANGUAGES C CXX)

option(PATCHQ_SERVER "Add llama-server to the wheel" ON)
set(PATCHQ_CMAKE "${CMAKE_CURRENT_SOURCE_DIR}/cmake" CACHE PATH "The CMake files of the preset llama.cpp")
include("${PATCHQ_CMAKE}/begin.cmake")

add_cffi_module(_llama)

# Not left to scikit-build-core, which leaves out what git ignores. This folder may lie in an ignored environment.
install(FILES package/__init__.py package/raw.py DESTINATION ${PACKAGE} COMPONENT engine)

include("${PATCHQ_CMAKE}/finish.cmake")
