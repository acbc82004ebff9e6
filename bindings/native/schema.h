// llama.cpp's converter from JSON schemas to grammars, which is C++ and not part of libllama.
#pragma once

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

// Returns the grammar, or else why there is none. The text is valid until the calling thread's next call.
const char * patchq_schema_to_grammar(const char * schema, bool * is_grammar);

#ifdef __cplusplus
}
#endif
