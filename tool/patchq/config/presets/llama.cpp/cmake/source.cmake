# Finds the patched llama.cpp (ENGINE_SOURCE) and what it was made from (ENGINE_INFO, JSON for the wheel).

if (NOT "$ENV{PATCHQ_SOURCE}" STREQUAL "")
    set(ENGINE_SOURCE "$ENV{PATCHQ_SOURCE}")
    if (EXISTS "$ENV{PATCHQ_INFO}")
        file(READ "$ENV{PATCHQ_INFO}" ENGINE_INFO)
    else()
        # A tree given by hand: nothing is known of it.
        set(ENGINE_INFO [[{"source": null, "upstream": null, "tree": null, "dirty": true, "patches": []}]])
    endif()
else()
    execute_process(
        COMMAND "${Python_EXECUTABLE}" -m patchq source --json
        WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
        OUTPUT_VARIABLE ENGINE_INFO
        RESULT_VARIABLE status)
    if (NOT status EQUAL 0)
        message(FATAL_ERROR "`patchq source` failed, for the reason above. This package builds from a checkout that "
                            "has its patchq.toml: run `patchq build` there, or give pip the package's folder.")
    endif()
    string(JSON ENGINE_SOURCE GET "${ENGINE_INFO}" source)
endif()

# Outside `patchq build` there is one target, and CMake's own options choose the components.
string(JSON target ERROR_VARIABLE no_target GET "${ENGINE_INFO}" target)
if (no_target)
    string(JSON ENGINE_INFO SET "${ENGINE_INFO}" target [["cpu"]])
endif()
string(JSON ENGINE_INFO SET "${ENGINE_INFO}" components "[]")

# The build machine's path stays out of the wheel.
string(JSON ENGINE_INFO REMOVE "${ENGINE_INFO}" source)

if (NOT EXISTS "${ENGINE_SOURCE}/include/llama.h")
    message(FATAL_ERROR "There is no llama.cpp in ${ENGINE_SOURCE}. Run `patchq apply`, or correct PATCHQ_SOURCE.")
endif()
