# Upstream's converter from JSON schemas to grammars. Only the server's build has the library that it is part of.

set(converter json.cpp json-schema.cpp json-schema-to-grammar.cpp trie.cpp unicode.cpp)
list(TRANSFORM converter PREPEND "${ENGINE_SOURCE}/common/")

add_cffi_module(_schema native/schema.cpp ${converter})
target_include_directories(_schema PRIVATE "${ENGINE_SOURCE}/common" "${ENGINE_SOURCE}/vendor")
set_target_properties(_schema PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
# A schema is small, and optimizing this code would only lengthen every build.
target_compile_options(_schema PRIVATE -O0)

install(FILES "${ENGINE_SOURCE}/licenses/LICENSE-jsonhpp" DESTINATION patchq_engine/licenses/vendor COMPONENT engine)
