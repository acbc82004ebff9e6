cmake_minimum_required(VERSION 3.26)
project(patchq_engine LANGUAGES C CXX)

option(PATCHQ_SERVER "Add llama-server to the wheel" OFF)
option(PATCHQ_SUITE "Build some of upstream's tests too" OFF)
set(PATCHQ_PYTHON_INCLUDE "" CACHE PATH "Python's headers, where the running one's need the build machine's own")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)

include(cmake/source.cmake)  # sets ENGINE_SOURCE and ENGINE_INFO
include(cmake/relocatable.cmake)
include(cmake/engine.cmake)  # adds the target llama, and installs the libraries
if (PATCHQ_SERVER)
    include(cmake/server.cmake)
endif()
if (PATCHQ_SUITE)
    include(cmake/suite.cmake)
endif()

# cffi in API mode, so that the compiler checks every declaration against the patched headers.
function(add_cffi_module name)
    set(native "${CMAKE_CURRENT_SOURCE_DIR}/native")
    file(GLOB headers "${ENGINE_SOURCE}/include/*.h")
    add_custom_command(
        OUTPUT ${name}.c
        COMMAND "${CMAKE_COMMAND}" -E env "LLAMA_INCLUDE=${ENGINE_SOURCE}/include"
                "${Python_EXECUTABLE}" -m cffi.gen_src exec-python --ffi-var ${name} "${native}/declare.py" ${name}.c
        DEPENDS "${native}/declare.py" "${native}/ggml.cdef" "${native}/guard.h" ${headers}
        VERBATIM)
    Python_add_library(${name} MODULE USE_SABI 3.11 WITH_SOABI ${name}.c ${ARGN})
    target_include_directories(${name} PRIVATE native ${PATCHQ_PYTHON_INCLUDE})
    target_compile_features(${name} PRIVATE cxx_std_17)
    target_link_libraries(${name} PRIVATE llama)
    set_target_properties(${name} PROPERTIES INSTALL_RPATH "${ORIGIN}/lib")
    install(TARGETS ${name} LIBRARY DESTINATION patchq_engine COMPONENT engine)
    set_property(GLOBAL APPEND PROPERTY PATCHQ_SHIPPED ${name})
endfunction()

add_cffi_module(_llama native/guard.cpp)

# Modules of their own, so that the rest builds without those patches.
if (EXISTS "${ENGINE_SOURCE}/include/llama-exact.h")
    add_cffi_module(_llama_exact)
endif()
if (EXISTS "${ENGINE_SOURCE}/include/llama-verify.h")
    add_cffi_module(_verify)
endif()

include(cmake/vendor.cmake)

# This target builds what the wheel and its components need, and nothing else.
get_property(shipped GLOBAL PROPERTY PATCHQ_SHIPPED)
add_custom_target(engine)
add_dependencies(engine ${shipped})

file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/build-info.json" "${ENGINE_INFO}\n")
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/build-info.json" DESTINATION patchq_engine COMPONENT engine)
install(FILES "${ENGINE_SOURCE}/LICENSE" DESTINATION patchq_engine/licenses/llama.cpp COMPONENT engine)
