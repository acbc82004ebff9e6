cmake_minimum_required(VERSION 3.26)
project(patchq_engine LANGUAGES C CXX)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)

include(cmake/source.cmake)  # sets ENGINE_SOURCE and ENGINE_INFO
include(cmake/engine.cmake)  # adds the target llama, and installs the libraries

# cffi in API mode, so that the compiler checks every declaration against the patched headers.
set(native "${CMAKE_CURRENT_SOURCE_DIR}/native")
add_custom_command(
    OUTPUT _llama.c
    COMMAND "${CMAKE_COMMAND}" -E env "LLAMA_HEADER=${ENGINE_SOURCE}/include/llama.h"
            "${Python_EXECUTABLE}" -m cffi.gen_src exec-python "${native}/declare.py" _llama.c
    DEPENDS "${native}/declare.py" "${native}/ggml.cdef" "${ENGINE_SOURCE}/include/llama.h"
    VERBATIM)
Python_add_library(_llama MODULE USE_SABI 3.11 WITH_SOABI _llama.c native/guard.cpp)
target_include_directories(_llama PRIVATE native)
target_compile_features(_llama PRIVATE cxx_std_17)
target_link_libraries(_llama PRIVATE llama)
set_target_properties(_llama PROPERTIES INSTALL_RPATH "${ORIGIN}/lib")

file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/build-info.json" "${ENGINE_INFO}\n")

install(TARGETS _llama LIBRARY DESTINATION patchq_engine COMPONENT engine)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/build-info.json" DESTINATION patchq_engine COMPONENT engine)
install(FILES "${ENGINE_SOURCE}/LICENSE" DESTINATION patchq_engine/licenses/llama.cpp COMPONENT engine)
