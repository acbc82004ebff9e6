// Preloaded into a program, this supplies the rounding that a CPU lacks. In every output row of the target model the
// best two logits are put 1/32 apart, and the winner changes each time that the same text is evaluated.
// It also bounds the passes: the program ends with status 42 when it evaluates one text for the third time.

#include "llama.h"

#include <algorithm>
#include <cstdio>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <numeric>
#include <unistd.h>
#include <vector>

#define REAL(name) reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

struct row {
    llama_seq_id seq;
    llama_token  token;
    llama_pos    pos;
    bool         output;
};

static std::recursive_mutex mutex;
static std::map<llama_batch_ext *, std::map<int32_t, row>> batches;

int32_t llama_batch_ext_add_token(llama_batch_ext * batch, llama_seq_id seq, llama_token token) {
    std::lock_guard lock(mutex);
    const int32_t index = REAL(llama_batch_ext_add_token)(batch, seq, token);
    if (index == 0) {
        batches[batch].clear();
    }
    batches[batch][index] = { seq, token, 0, false };
    return index;
}

bool llama_batch_ext_set_pos(llama_batch_ext * batch, int32_t index, const llama_pos * pos) {
    std::lock_guard lock(mutex);
    batches[batch][index].pos = *pos;
    return REAL(llama_batch_ext_set_pos)(batch, index, pos);
}

bool llama_batch_ext_set_output_logits(llama_batch_ext * batch, int32_t index, bool value) {
    std::lock_guard lock(mutex);
    batches[batch][index].output = value;
    return REAL(llama_batch_ext_set_output_logits)(batch, index, value);
}

int32_t llama_process(llama_context * ctx, llama_process_type type, llama_batch_ext * batch) {
    std::lock_guard lock(mutex);
    static llama_context * const target = ctx; // its warm-up comes first
    static std::map<llama_seq_id, std::vector<llama_token>> texts;
    static std::map<std::vector<llama_token>, int> passes;

    const int32_t status = REAL(llama_process)(ctx, type, batch);
    if (status != 0 || ctx != target) {
        return status;
    }

    for (const auto & [index, row] : batches[batch]) {
        auto & text = texts[row.seq];
        text.resize(row.pos);
        text.push_back(row.token);

        // warm-ups and the starts of prompts repeat
        const int pass = row.pos < 4 ? 1 : ++passes[text];
        if (pass > 2) {
            fprintf(stderr, "near_ties: position %d is evaluated for the third time\n", row.pos);
            _exit(42);
        }
        if (row.output && llama_get_sampled_token_ith(ctx, index) == LLAMA_TOKEN_NULL) {
            float * logits = llama_get_logits_ith(ctx, index);
            std::vector<int> order(llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(ctx))));
            std::iota(order.begin(), order.end(), 0);
            std::partial_sort(order.begin(), order.begin() + 2, order.end(), [&](int a, int b) { return logits[a] > logits[b]; });
            logits[order[1]] = logits[order[0]] + (pass % 2 ? -1.0f : 1.0f)/32;
        }
    }
    return status;
}
