cmake_minimum_required(VERSION 3.26)
project(patchq_engine LANGUAGES C CXX)

set(PATCHQ_CMAKE "${CMAKE_CURRENT_SOURCE_DIR}/../tool/patchq/config/presets/llama.cpp/cmake"
    CACHE PATH "The CMake files of the preset llama.cpp. `patchq build` names its own")
include("${PATCHQ_CMAKE}/begin.cmake")

add_cffi_module(_llama native/guard.cpp)

# Modules of their own, so that the rest builds without those patches.
if (EXISTS "${ENGINE_SOURCE}/include/llama-exact.h")
    add_cffi_module(_llama_exact)
endif()
if (EXISTS "${ENGINE_SOURCE}/include/llama-verify.h")
    add_cffi_module(_verify)
endif()

include("${PATCHQ_CMAKE}/finish.cmake")
