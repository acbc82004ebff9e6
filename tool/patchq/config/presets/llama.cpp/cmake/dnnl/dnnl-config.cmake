# What ggml asks of oneDNN's CMake package, which PyPI's build of oneDNN does not have.

file(STRINGS "${PATCHQ_DNNL_ROOT}/include/oneapi/dnnl/dnnl_config.h" vendor REGEX "^#define DNNL_GPU_VENDOR ")
string(REGEX REPLACE ".*DNNL_VENDOR_" "" DNNL_GPU_VENDOR "${vendor}")

add_library(DNNL::dnnl SHARED IMPORTED)
set_target_properties(DNNL::dnnl PROPERTIES
    IMPORTED_CONFIGURATIONS RELEASE
    IMPORTED_LOCATION_RELEASE "${PATCHQ_DNNL_ROOT}/lib/libdnnl.so"
    INTERFACE_INCLUDE_DIRECTORIES "${PATCHQ_DNNL_ROOT}/include")
