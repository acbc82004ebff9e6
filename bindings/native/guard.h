// Calls of llama.h that can end the process, made to fail instead. The cause goes to the engine's log.
#pragma once

#include "llama.h"

#ifdef __cplusplus
extern "C" {
#endif

// These return NULL on a C++ exception, and on a failed assertion in the calling thread.
struct llama_model   * patchq_load_model (const char * path, struct llama_model_params params);
struct llama_context * patchq_new_context(struct llama_model * model, struct llama_context_params params);
struct llama_adapter_lora * patchq_load_adapter(struct llama_model * model, const char * path);

// The number of positions that the model has learned an embedding for, or 0 if it has no such table.
// A later position fails an assertion in one of ggml's threads, and llama.h has no call to ask for this.
int64_t patchq_learned_positions(const struct llama_model * model);

// Returns -3, a fatal error, on a C++ exception. catch_assertions is only for a context that has one thread and is
// freed afterwards: leaving a computation half way would strand its other threads.
int32_t patchq_process(
        struct llama_context * ctx, enum llama_process_type type, struct llama_batch_ext * batch, bool catch_assertions);

// As in llama.h, but the failure value INT32_MIN also stands for an exception or a failed assertion.
int32_t patchq_tokenize(
        const struct llama_vocab * vocab, const char * text, int32_t text_len, llama_token * tokens, int32_t n_tokens_max,
        bool add_special, bool parse_special);
int32_t patchq_detokenize(
        const struct llama_vocab * vocab, const llama_token * tokens, int32_t n_tokens, char * text, int32_t text_len_max,
        bool special);

// These return NULL or false on an exception or a failed assertion.
struct llama_sampler * patchq_new_grammar(const struct llama_vocab * vocab, const char * grammar, const char * root);
bool patchq_sampler_apply (struct llama_sampler * sampler, llama_token_data_array * candidates);
bool patchq_sampler_accept(struct llama_sampler * sampler, llama_token token);
bool patchq_set_state(struct llama_context * ctx, const uint8_t * data, size_t size, llama_seq_id seq, uint32_t flags);

// An abort callback that asks another, given as its data, every 50 ms: ggml calls it after every node of a graph.
bool patchq_poll(void * callback);

// A log callback for when Python is shutting down.
void patchq_discard_log(enum ggml_log_level level, const char * text, void * user_data);

#ifdef __cplusplus
}
#endif
