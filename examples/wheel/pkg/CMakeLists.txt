cmake_minimum_required(VERSION 3.20)
project(midpoint_wheel C)

# `patchq build` names the patched tree, and so does a proof. Under `pip install`, patchq is asked for it.
set(source "$ENV{PATCHQ_SOURCE}")
if (source STREQUAL "")
    # pip isolates a build by these two variables, which would hide patchq's packages from patchq.
    execute_process(COMMAND "${CMAKE_COMMAND}" -E env --unset=PYTHONPATH --unset=PYTHONNOUSERSITE patchq source --json
        WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE info COMMAND_ERROR_IS_FATAL ANY)
    string(JSON source GET "${info}" source)
endif()

add_library(midpoint MODULE "${source}/midpoint.c")
set_target_properties(midpoint PROPERTIES SUFFIX ".so")
install(TARGETS midpoint DESTINATION midpoint)
