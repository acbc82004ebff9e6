# The optional component `server`. The programs lie beside the libraries, as ggml looks there for its backends.

ship(llama-server llama-server-impl llama-common mtmd llama-speculative-simple llama-bench llama-bench-impl)

install(PROGRAMS native/llama-server DESTINATION "${SKBUILD_SCRIPTS_DIR}" COMPONENT engine)
install(DIRECTORY "${ENGINE_SOURCE}/licenses/" "${ENGINE_SOURCE}/vendor/"
    DESTINATION patchq_engine/licenses/vendor COMPONENT engine FILES_MATCHING PATTERN "LICENSE*")

string(JSON ENGINE_INFO SET "${ENGINE_INFO}" components [=[["server"]]=])
