# Builds llama.cpp as shared libraries that find each other in one folder, wherever that folder is.

option(GGML_NATIVE "Tune for the CPU of the build machine" OFF)
option(GGML_OPENMP "Use OpenMP, whose runtime the wheel would then need from the system" OFF)
set(BUILD_SHARED_LIBS ON)

# A backend that is a module checks the CPU before it loads, where a linked one would crash on an old CPU.
# ggml cannot make that check for a native build.
if (GGML_NATIVE)
    set(GGML_BACKEND_DL OFF)
else()
    set(GGML_BACKEND_DL ON)
endif()

# Everything by which upstream's CMake can download.
set(FETCHCONTENT_FULLY_DISCONNECTED ON)
set(GGML_OPENMP_FETCH OFF)
set(LLAMA_BUILD_UI OFF)
set(LLAMA_CONNECT OFF)
set(LLAMA_CURL OFF)
set(LLAMA_USE_PREBUILT_UI OFF)

# Upstream writes HEAD's id into two version headers, and HEAD changes with every patch. Give both the pin's id
# instead: ggml takes llama's value when it finds no git.
string(JSON LLAMA_BUILD_COMMIT GET "${ENGINE_INFO}" upstream)
string(SUBSTRING "${LLAMA_BUILD_COMMIT}" 0 7 LLAMA_BUILD_COMMIT)
set(LLAMA_BUILD_NUMBER 0)
string(JSON rev ERROR_VARIABLE no_rev GET "${ENGINE_INFO}" rev)
if (rev MATCHES "^b([0-9]+)$")
    set(LLAMA_BUILD_NUMBER ${CMAKE_MATCH_1})
endif()
set(GIT_EXE OFF)

if (APPLE)
    set(ORIGIN "@loader_path")
    set(GGML_METAL OFF CACHE BOOL "Upstream turns this on by default; here a target must ask for it")
    set(GGML_BLAS OFF CACHE BOOL "Accelerate would take the products of large batches, and rule out exact mode")
    set(GGML_ACCELERATE OFF CACHE BOOL "Its sums have no stated order, which exact mode needs")
else()
    set(ORIGIN "$ORIGIN")
endif()

foreach (part IN ITEMS COMMON TOOLS SERVER EXAMPLES)
    set(LLAMA_BUILD_${part} ${PATCHQ_SERVER})
endforeach()
set(LLAMA_BUILD_TESTS ${PATCHQ_SUITE})
if (PATCHQ_SUITE)
    set(LLAMA_BUILD_COMMON ON)
endif()
option(LLAMA_OPENSSL "Serve and fetch HTTPS, for which the wheel would need the system's OpenSSL" OFF)

# Intel's compiler turns -lm into its shared libimf, even with -static-intel. It links the maths library unasked.
if (CMAKE_CXX_COMPILER_ID STREQUAL "IntelLLVM")
    set(MATH_LIBRARY "")
endif()

include("${CMAKE_CURRENT_LIST_DIR}/cpu.cmake")
add_subdirectory("${ENGINE_SOURCE}" llama.cpp)
add_arm_check()
avoid_icpx_hang()

function(ship)
    foreach (target IN LISTS ARGN)
        # A wheel holds no symlinks, so versioned names would put each library into it three times.
        set_property(TARGET ${target} PROPERTY VERSION)
        set_property(TARGET ${target} PROPERTY SOVERSION)
        set_property(TARGET ${target} PROPERTY PUBLIC_HEADER)
        set_property(TARGET ${target} PROPERTY PRIVATE_HEADER)
        set_property(TARGET ${target} PROPERTY INSTALL_RPATH "${ORIGIN}")
        install(TARGETS ${target} DESTINATION ${PACKAGE}/lib COMPONENT engine)
        set_property(GLOBAL APPEND PROPERTY PATCHQ_SHIPPED ${target})
    endforeach()
endfunction()

ship(llama ggml ggml-base ${GGML_AVAILABLE_BACKENDS})

install(DIRECTORY "${ENGINE_SOURCE}/include/" "${ENGINE_SOURCE}/ggml/include/"
    DESTINATION ${PACKAGE}/include COMPONENT engine FILES_MATCHING PATTERN "*.h")
