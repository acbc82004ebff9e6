# The optional component `server`. The programs lie beside the libraries, as ggml looks there for its backends.

ship(llama-server)
# Which of these exist, and which are linked in, depends on upstream's age.
foreach (target IN ITEMS llama-server-impl llama-common mtmd llama-speculative-simple llama-bench llama-bench-impl)
    if (TARGET ${target})
        get_target_property(type ${target} TYPE)
        if (NOT type STREQUAL "STATIC_LIBRARY")
            ship(${target})
        endif()
    endif()
endforeach()

# The command on PATH is the project's own script, as it takes the project's bindings to see if there is a GPU.
if (EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/native/llama-server")
    install(PROGRAMS native/llama-server DESTINATION "${SKBUILD_SCRIPTS_DIR}" COMPONENT engine)
endif()
install(DIRECTORY "${ENGINE_SOURCE}/licenses/" "${ENGINE_SOURCE}/vendor/"
    DESTINATION ${PACKAGE}/licenses/vendor COMPONENT engine OPTIONAL FILES_MATCHING PATTERN "LICENSE*")

string(JSON ENGINE_INFO SET "${ENGINE_INFO}" components [=[["server"]]=])
