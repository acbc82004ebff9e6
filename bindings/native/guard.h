// Calls of llama.h that can end the process, made to fail instead. The cause goes to the engine's log.
#pragma once

#include "llama.h"

#ifdef __cplusplus
extern "C" {
#endif

// These return NULL on a C++ exception, and on a failed assertion in the calling thread.
struct llama_model   * patchq_load_model (const char * path, struct llama_model_params params);
struct llama_context * patchq_new_context(struct llama_model * model, struct llama_context_params params);

// Returns -3, a fatal error, on a C++ exception. catch_assertions is only for a context that has one thread and is
// freed afterwards: leaving a computation half way would strand its other threads.
int32_t patchq_process(
        struct llama_context * ctx, enum llama_process_type type, struct llama_batch_ext * batch, bool catch_assertions);

// A log callback for when Python is shutting down.
void patchq_discard_log(enum ggml_log_level level, const char * text, void * user_data);

#ifdef __cplusplus
}
#endif
