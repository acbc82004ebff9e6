# The optional component `suite`: the programs of upstream's tests that the preset's `[test] suite` runs.
# They stay in the build folder. An older upstream lacks some.

foreach (name IN ITEMS
        llama-archs llama-context kv-cache batch-alloc
        sampling speculative-rejection-sampling
        grammar-parser grammar-integration llama-grammar json-schema-to-grammar
        backend-sched backend-tensor tiled-mulmat)
    if (TARGET test-${name})
        set_property(TARGET test-${name} PROPERTY INSTALL_RPATH "${ORIGIN}")
        set_property(GLOBAL APPEND PROPERTY PATCHQ_SHIPPED test-${name})
    endif()
endforeach()
if (TARGET llama-common)
    set_property(TARGET llama-common PROPERTY INSTALL_RPATH "${ORIGIN}")
endif()
