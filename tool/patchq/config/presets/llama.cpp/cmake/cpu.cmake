# The instructions that a `portable` build may use. ggml's own defaults turn them all off when SOURCE_DATE_EPOCH is set,
# or in a cross build.

if (NOT GGML_NATIVE AND NOT GGML_CPU_ALL_VARIANTS)
    if (CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
        foreach (name IN ITEMS SSE42 AVX AVX2 BMI2 FMA F16C)
            option(GGML_${name} "Use these instructions" ON)
        endforeach()
    elseif (CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64" AND NOT DEFINED CACHE{GGML_CPU_ARM_ARCH})
        set(GGML_CPU_ARM_ARCH armv8.2-a+dotprod CACHE STRING "The Arm architecture, as -march takes it")
    endif()
endif()

# ggml builds its check of an Arm CPU only into variants. Without it, an older CPU would crash in the first product.
function(add_arm_check)
    if (TARGET ggml-cpu AND NOT GGML_NATIVE AND GGML_CPU_ARM_ARCH MATCHES "\\+dotprod")
        target_sources(ggml-cpu PRIVATE "${ENGINE_SOURCE}/ggml/src/ggml-cpu/arch/arm/cpu-feats.cpp")
        target_compile_definitions(ggml-cpu PRIVATE GGML_USE_DOTPROD)
    endif()
endfunction()

# With AMX and -O2 or more, icpx 2025.3 never ends on this file: it loops in what LLVM's vector combiner has made.
function(avoid_icpx_hang)
    if (CMAKE_CXX_COMPILER_ID STREQUAL "IntelLLVM")
        set_property(SOURCE "${ENGINE_SOURCE}/ggml/src/ggml-cpu/amx/mmq.cpp" TARGET_DIRECTORY ggml
            APPEND PROPERTY COMPILE_OPTIONS -mllvm -disable-vector-combine)
    endif()
endfunction()
