# The first half of a wheel project for llama.cpp; finish.cmake is the second. The wheel's package is named after the
# project. This adds upstream's targets, installs its libraries and headers, and defines add_cffi_module.

set(PACKAGE ${PROJECT_NAME})

option(PATCHQ_SERVER "Add llama-server to the wheel" OFF)
option(PATCHQ_SUITE "Build some of upstream's tests too" OFF)
set(PATCHQ_PYTHON_INCLUDE "" CACHE PATH "Python's headers, where the running one's need the build machine's own")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)

include("${CMAKE_CURRENT_LIST_DIR}/source.cmake")  # sets ENGINE_SOURCE and ENGINE_INFO
include("${CMAKE_CURRENT_LIST_DIR}/relocatable.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/engine.cmake")  # adds the target llama, and installs the libraries
if (PATCHQ_SERVER)
    include("${CMAKE_CURRENT_LIST_DIR}/server.cmake")
endif()
if (PATCHQ_SUITE)
    include("${CMAKE_CURRENT_LIST_DIR}/suite.cmake")
endif()

# Builds the module that the function of this name in the project's native/declare.py declares, with any more sources.
# It is cffi in API mode, so that the compiler checks every declaration against the patched headers.
function(add_cffi_module name)
    set(native "${CMAKE_CURRENT_SOURCE_DIR}/native")
    set(shared "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cffi")
    file(GLOB inputs "${native}/*.h" "${native}/*.cdef" "${shared}/*.cdef" "${shared}/*.py"
        "${ENGINE_SOURCE}/include/*.h" "${ENGINE_SOURCE}/ggml/include/*.h")
    add_custom_command(
        OUTPUT ${name}.c
        COMMAND "${CMAKE_COMMAND}" -E env "LLAMA_SOURCE=${ENGINE_SOURCE}"
                --modify "PYTHONPATH=path_list_prepend:${shared}"
                "${Python_EXECUTABLE}" -B -m cffi.gen_src exec-python --ffi-var ${name} "${native}/declare.py" ${name}.c
        DEPENDS "${native}/declare.py" ${inputs}
        VERBATIM)
    Python_add_library(${name} MODULE USE_SABI 3.11 WITH_SOABI ${name}.c ${ARGN})
    target_include_directories(${name} PRIVATE native ${PATCHQ_PYTHON_INCLUDE})
    target_compile_features(${name} PRIVATE cxx_std_17)
    target_link_libraries(${name} PRIVATE llama)
    set_target_properties(${name} PROPERTIES INSTALL_RPATH "${ORIGIN}/lib")
    install(TARGETS ${name} LIBRARY DESTINATION ${PACKAGE} COMPONENT engine)
    set_property(GLOBAL APPEND PROPERTY PATCHQ_SHIPPED ${name})
endfunction()
