# A GPU backend's ties to its vendor's libraries, which are the wheel's dependencies and not part of it.

set(PATCHQ_RUNTIME_PATH "" CACHE STRING "Folders of the vendor's libraries, from the one that the wheel is installed in")
set(PATCHQ_DRIVER "" CACHE STRING "The library that comes with the GPU's driver")

set(backends ${GGML_AVAILABLE_BACKENDS})
list(FILTER backends EXCLUDE REGEX "^ggml-(cpu.*|blas|rpc)$")

list(TRANSFORM PATCHQ_RUNTIME_PATH PREPEND "${ORIGIN}/../../" OUTPUT_VARIABLE runtime_path)
foreach (backend IN LISTS backends)
    set_property(TARGET ${backend} APPEND PROPERTY INSTALL_RPATH ${runtime_path})
    if (NOT APPLE)
        # Unlike RUNPATH, an RPATH also serves what those libraries need in turn: Intel's do not find each other.
        target_link_options(${backend} PRIVATE "LINKER:--disable-new-dtags")
    endif()
endforeach()

if (TARGET ggml-cuda)
    target_include_directories(ggml-cuda SYSTEM PRIVATE ${PATCHQ_CUBLAS_INCLUDE} ${PATCHQ_NVML_INCLUDE})
endif()

# Intel's compiler links its maths libraries into everything. Only the SYCL backend may need them at run time, so that
# the rest can load without them and say what is missing.
if (CMAKE_CXX_COMPILER_ID STREQUAL "IntelLLVM")
    get_property(shipped GLOBAL PROPERTY PATCHQ_SHIPPED)
    list(REMOVE_ITEM shipped ggml-sycl)
    foreach (target IN LISTS shipped)
        target_link_options(${target} PRIVATE -static-intel)
    endforeach()
endif()

string(JSON ENGINE_INFO SET "${ENGINE_INFO}" gpu_backends "{}")
foreach (backend IN LISTS backends)
    string(REPLACE "ggml-" "" name ${backend})
    string(JSON ENGINE_INFO SET "${ENGINE_INFO}" gpu_backends ${name} "\"${PATCHQ_DRIVER}\"")
endforeach()
