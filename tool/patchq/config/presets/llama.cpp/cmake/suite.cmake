# The optional component `suite`: the programs of upstream's tests that the preset's `[test] suite` runs.
# They stay in the build folder. An older upstream lacks some.

set(usual
    llama-archs llama-context kv-cache batch-alloc
    sampling speculative-rejection-sampling
    grammar-parser grammar-integration llama-grammar json-schema-to-grammar
    backend-sched backend-tensor tiled-mulmat)
set(PATCHQ_SUITE_PROGRAMS "${usual}" CACHE STRING "Upstream's test programs to build, each without its `test-`")

foreach (name IN LISTS PATCHQ_SUITE_PROGRAMS)
    if (TARGET test-${name})
        set_property(TARGET test-${name} PROPERTY INSTALL_RPATH "${ORIGIN}")
        set_property(GLOBAL APPEND PROPERTY PATCHQ_SHIPPED test-${name})
    endif()
endforeach()
if (TARGET llama-common)
    set_property(TARGET llama-common PROPERTY INSTALL_RPATH "${ORIGIN}")
endif()
