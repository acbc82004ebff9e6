# Gives each SYCL kernel a device image of its own, so that a driver compiles only the kernels that run.

option(PATCHQ_SYCL_SPLIT "Split SYCL's device code by kernel" OFF)
if (NOT PATCHQ_SYCL_SPLIT OR NOT TARGET ggml-sycl)
    return()
endif()
if (GGML_SYCL_DEVICE_ARCH)
    message(FATAL_ERROR "The option split is for kernels that are compiled at first use. Leave out it or aot.")
endif()

# Splitting is a step of the device link, which for the whole backend takes minutes after every edit. So each source is
# linked by itself as it is compiled (-r in place of -c), and a compiler cache keeps the result. The cache must see -c:
# the compiler's driver swaps it, by the edits in CCC_OVERRIDE_OPTIONS. The backend has no SYCL_EXTERNAL function.
get_target_property(device_options ggml-sycl LINK_OPTIONS)
list(FILTER device_options INCLUDE REGEX "^-ze-")
list(TRANSFORM device_options REPLACE "^-ze-" "-Xsze-")  # as one word, which ccache does not take apart
target_compile_options(ggml-sycl PRIVATE -fsycl-device-code-split=per_kernel -nostdlib ${device_options})
get_property(launcher TARGET ggml-sycl PROPERTY CXX_COMPILER_LAUNCHER)
set_property(TARGET ggml-sycl PROPERTY CXX_COMPILER_LAUNCHER env "CCC_OVERRIDE_OPTIONS=# s/^-c$/-r/" ${launcher})

# What remains is an ordinary link.
set_property(TARGET ggml-sycl PROPERTY CXX_LINKER_LAUNCHER
    env "CCC_OVERRIDE_OPTIONS=# +-fno-sycl +-lsycl +-lsycl-devicelib-host +-Wno-unused-command-line-argument")
