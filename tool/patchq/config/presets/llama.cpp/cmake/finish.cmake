# The second half of a wheel project for llama.cpp, after the project has added its own modules.

include("${CMAKE_CURRENT_LIST_DIR}/vendor.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/sycl.cmake")

# This target builds what the wheel and its components need, and nothing else.
get_property(shipped GLOBAL PROPERTY PATCHQ_SHIPPED)
add_custom_target(engine)
add_dependencies(engine ${shipped})

file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/build-info.json" "${ENGINE_INFO}\n")
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/build-info.json" DESTINATION ${PACKAGE} COMPONENT engine)
install(FILES "${ENGINE_SOURCE}/LICENSE" DESTINATION ${PACKAGE}/licenses/llama.cpp COMPONENT engine)
