// The baseline for scripts/benchmarks/speculation: greedy decoding with nothing but llama.h.
// Usage: plain-loop LIB_DIR MODEL THREADS N_NEW TOKEN...    Prints the prompt's seconds, the rest's, and the tokens.
// With NO_EXACT set it turns exact mode off, if the library has one.

#include "llama.h"

#include <cmath>
#include <cstdlib>
#include <dlfcn.h>
#include <vector>

int main(int argc, char ** argv) {
    llama_log_set([](ggml_log_level, const char *, void *) {}, nullptr);
    ggml_backend_load_all_from_path(argv[1]);
    llama_model * model = llama_model_load_from_file(argv[2], llama_model_default_params());
    const llama_vocab * vocab = llama_model_get_vocab(model);

    llama_context_params params = llama_context_default_params();
    params.n_ctx     = 1024;
    params.n_threads = params.n_threads_batch = atoi(argv[3]);
    llama_context   * ctx   = llama_init_from_model(model, params);
    llama_batch_ext * batch = llama_batch_ext_init(ctx);

    if (void * set_exact = getenv("NO_EXACT") ? dlsym(RTLD_DEFAULT, "llama_set_exact") : nullptr) {
        ((bool (*)(llama_context *, bool)) set_exact)(ctx, false);
    }

    std::vector<llama_logit_bias> ends;
    for (llama_token token = 0; token < llama_vocab_n_tokens(vocab); token++) {
        if (llama_vocab_is_eog(vocab, token)) {
            ends.push_back({ token, -INFINITY });
        }
    }
    llama_sampler * sampler = llama_sampler_chain_init(llama_sampler_chain_default_params());
    llama_sampler_chain_add(sampler, llama_sampler_init_logit_bias(llama_vocab_n_tokens(vocab), ends.size(), ends.data()));
    llama_sampler_chain_add(sampler, llama_sampler_init_greedy());

    std::vector<llama_token> tokens;
    for (int i = 5; i < argc; i++) {
        tokens.push_back(atoi(argv[i]));
    }
    const size_t n_prompt = tokens.size();

    // appends the token that follows tokens[first..]
    auto step = [&](size_t first) {
        llama_batch_ext_clear(batch);
        for (llama_pos pos = first; pos < (llama_pos) tokens.size(); pos++) {
            const int32_t index = llama_batch_ext_add_token(batch, 0, tokens[pos]);
            llama_batch_ext_set_pos(batch, index, &pos);
            llama_batch_ext_set_output_logits(batch, index, pos + 1 == (llama_pos) tokens.size());
        }
        if (llama_process(ctx, LLAMA_PROCESS_TYPE_DECODE, batch) != 0) {
            exit(1);
        }
        tokens.push_back(llama_sampler_sample(sampler, ctx, -1));
    };

    step(n_prompt - 1); // reads the weights
    tokens.pop_back();
    llama_memory_clear(llama_get_memory(ctx), false);

    const int64_t start = llama_time_us();
    step(0);
    const int64_t first_token = llama_time_us();
    while (tokens.size() < n_prompt + atoi(argv[4])) {
        step(tokens.size() - 1);
    }
    printf("%f %f", (first_token - start)/1e6, (llama_time_us() - first_token)/1e6);
    for (size_t i = n_prompt; i < tokens.size(); i++) {
        printf(" %d", tokens[i]);
    }
}
