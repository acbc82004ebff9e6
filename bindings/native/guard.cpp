#include "guard.h"

#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

// libllama exports this for its own tests.
const std::vector<std::pair<std::string, ggml_tensor *>> & llama_internal_get_tensor_map(const llama_model * model);

static thread_local bool catching_assertions = false;

// ggml calls this before it aborts.
static void on_assertion(const char * message) {
    if (catching_assertions) {
        throw std::runtime_error(message);
    }
    fprintf(stderr, "%s\n", message);
}

template <typename T, typename F>
static T guarded(bool catch_assertions, T failure, F call) {
    [[maybe_unused]] static const auto previous = ggml_set_abort_callback(on_assertion);

    const bool outer = catching_assertions;
    catching_assertions = catch_assertions;
    T result = failure;
    try {
        result = call();
    } catch (const std::exception & error) {
        ggml_log_callback log;
        void * user_data;
        llama_log_get(&log, &user_data);
        log(GGML_LOG_LEVEL_ERROR, (std::string(error.what()) + "\n").c_str(), user_data);
    }
    catching_assertions = outer;
    return result;
}

llama_model * patchq_load_model(const char * path, llama_model_params params) {
    return guarded<llama_model *>(true, nullptr, [&] { return llama_model_load_from_file(path, params); });
}

llama_context * patchq_new_context(llama_model * model, llama_context_params params) {
    return guarded<llama_context *>(true, nullptr, [&] { return llama_init_from_model(model, params); });
}

llama_adapter_lora * patchq_load_adapter(llama_model * model, const char * path) {
    return guarded<llama_adapter_lora *>(true, nullptr, [&] { return llama_adapter_lora_init(model, path); });
}

int64_t patchq_learned_positions(const llama_model * model) {
    for (const auto & [name, tensor] : llama_internal_get_tensor_map(model)) {
        if (name == "position_embd.weight") {
            return tensor->ne[1];
        }
    }
    return 0;
}

int32_t patchq_process(llama_context * ctx, llama_process_type type, llama_batch_ext * batch, bool catch_assertions) {
    return guarded<int32_t>(catch_assertions, -3, [&] { return llama_process(ctx, type, batch); });
}

int32_t patchq_tokenize(
        const llama_vocab * vocab, const char * text, int32_t text_len, llama_token * tokens, int32_t n_tokens_max,
        bool add_special, bool parse_special) {
    return guarded<int32_t>(true, INT32_MIN, [&] {
        return llama_tokenize(vocab, text, text_len, tokens, n_tokens_max, add_special, parse_special);
    });
}

int32_t patchq_detokenize(
        const llama_vocab * vocab, const llama_token * tokens, int32_t n_tokens, char * text, int32_t text_len_max,
        bool special) {
    return guarded<int32_t>(true, INT32_MIN, [&] {
        return llama_detokenize(vocab, tokens, n_tokens, text, text_len_max, false, special);
    });
}

llama_sampler * patchq_new_grammar(const llama_vocab * vocab, const char * grammar, const char * root) {
    return guarded<llama_sampler *>(true, nullptr, [&] { return llama_sampler_init_grammar(vocab, grammar, root); });
}

bool patchq_sampler_apply(llama_sampler * sampler, llama_token_data_array * candidates) {
    return guarded(true, false, [&] { return llama_sampler_apply(sampler, candidates), true; });
}

bool patchq_sampler_accept(llama_sampler * sampler, llama_token token) {
    return guarded(true, false, [&] { return llama_sampler_accept(sampler, token), true; });
}

bool patchq_set_state(llama_context * ctx, const uint8_t * data, size_t size, llama_seq_id seq, uint32_t flags) {
    return guarded(true, false, [&] { return llama_state_seq_set_data_ext(ctx, data, size, seq, flags) == size; });
}

bool patchq_poll(void * callback) {
    static thread_local int64_t next_us = 0;

    const int64_t now_us = ggml_time_us();
    if (now_us < next_us) {
        return false;
    }
    next_us = now_us + 50000;
    return reinterpret_cast<ggml_abort_callback>(callback)(nullptr);
}

void patchq_discard_log(ggml_log_level, const char *, void *) {
}
