// Exact attention on random shapes, with and without flash attention. A token must have the same bits in a batch, with its
// cells anywhere and on any threads, as alone with its cells in order. It must also be near a sum in doubles.
// The argument is the number of cases. scripts/checks/attention runs it, and check_arm.py does so for NEON.

#include "ggml-backend.h"
#include "ggml-cpp.h"
#include "ggml-cpu.h"
#include "ggml-order.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

using floats = std::vector<float>;
using ints   = std::vector<int>;

static std::minstd_rand rng;

template <typename T> static T pick(std::initializer_list<T> choices) {
    return choices.begin()[rng() % choices.size()];
}

static floats random_values(size_t n) {
    floats values(n);
    for (float & value : values) {
        value = ((int) (rng() % 2001) - 1000)/500.0f;
    }
    return values;
}

static void write(ggml_type type, const float * values, void * to, int64_t n) {
    ggml_quantize_chunk(type, values, to, 0, 1, n, nullptr);
}

// Several sequences in one cache. Entry i belongs to sequence i % n_seqs, so the entries are in the order of their positions.
struct problem {
    const bool      flash = rng() % 2;
    const ggml_type type  = flash && rng() % 2 ?
        pick({ GGML_TYPE_Q8_0, GGML_TYPE_Q4_0, GGML_TYPE_Q4_1, GGML_TYPE_Q5_0, GGML_TYPE_Q5_1, GGML_TYPE_IQ4_NL }) :
        pick({ GGML_TYPE_F16, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_F32 });

    const int size      = ggml_is_quantized(type) ? pick({ 32, 64, 96 }) : pick({ 7, 16, 32, 40, 64, 160 });
    const int kv_heads  = pick({ 1, 2, 3 });
    const int n_heads   = kv_heads*(size <= 32 ? pick({ 1, 2, 4, 50 }) : pick({ 1, 1, 2, 3, 5 }));
    const int n_seqs    = pick({ 1, 1, 2, 5, 40 });
    const int n_entries = 70 + rng() % 600;
    const int n_tokens  = n_heads > 15 ? pick({ 1, 3 }) : pick({ 1, 1, 2, 3, 9, 53 });
    const int window    = pick({ 1000, 1000, 100 });
    const int width     = size*kv_heads;

    const bool  has_sinks = rng() % 4 == 0;
    const float max_bias  = pick({ 0, 0, 8 });
    const float softcap   = flash ? pick({ 0, 0, 3 }) : 0;

    const floats keys = random_values(n_entries*width), values = random_values(n_entries*width);
    const floats queries = random_values(n_tokens*n_heads*size), sinks = random_values(n_heads);

    bool sees(int token, int entry) const {
        const int back = n_entries - n_tokens + token - entry;
        return back >= 0 && back % n_seqs == 0 && back < window*n_seqs;
    }

    float bias_of(int entry) const {
        return max_bias > 0 ? -(entry % 8) : 0;
    }

    // cells has an entry for each cell, or -1 for one that holds nothing finite
    floats compute(ggml_backend_t backend, const ints & cells, int token0, int n, int n_threads) const {
        const int n_kv = cells.size();

        ggml_context_ptr context(ggml_init({ 64 << 20, nullptr, false }));
        ggml_context *   c = context.get();

        ggml_tensor * q     = ggml_new_tensor_3d(c, GGML_TYPE_F32, size, n_heads, n);
        ggml_tensor * k     = ggml_new_tensor_3d(c, type, size, kv_heads, n_kv);
        ggml_tensor * v     = flash ? ggml_dup_tensor(c, k) : ggml_new_tensor_3d(c, type, n_kv, size, kv_heads);
        ggml_tensor * mask  = ggml_new_tensor_2d(c, flash ? GGML_TYPE_F16 : GGML_TYPE_F32, n_kv, n);
        ggml_tensor * order = ggml_new_tensor_1d(c, GGML_TYPE_I32, n_kv);

        ggml_tensor * sink = ggml_new_tensor_1d(c, GGML_TYPE_F32, n_heads);

        memcpy(sink->data, sinks.data(), ggml_nbytes(sink));
        memcpy(q->data, &queries[token0*n_heads*size], ggml_nbytes(q));
        memset(k->data, 0xff, ggml_nbytes(k));
        memset(v->data, 0xff, ggml_nbytes(v));

        floats bias(n_kv*n, -INFINITY);
        for (int cell = 0; cell < n_kv; ++cell) {
            const int entry = cells[cell];
            if (entry < 0) {
                continue;
            }
            write(type, &keys[entry*width], (char *) k->data + cell*k->nb[2], width);
            if (flash) {
                write(type, &values[entry*width], (char *) v->data + cell*v->nb[2], width);
            }
            for (int d = 0; !flash && d < width; ++d) {
                write(type, &values[entry*width + d], (char *) v->data + cell*v->nb[0] + d*v->nb[1], 1);
            }
            for (int t = 0; t < n; ++t) {
                bias[t*n_kv + cell] = sees(token0 + t, entry) ? bias_of(entry) : -INFINITY;
            }
        }
        write(mask->type, bias.data(), mask->data, bias.size());

        int32_t * columns = (int32_t *) order->data;
        std::iota(columns, columns + n_kv, 0);
        std::stable_sort(columns, columns + n_kv, [&](int a, int b) { return (unsigned) cells[a] < (unsigned) cells[b]; });

        q = ggml_permute(c, q, 0, 2, 1, 3);
        k = ggml_permute(c, k, 0, 2, 1, 3);

        ggml_tensor * sum;
        if (flash) {
            sum = ggml_flash_attn_ext(c, q, k, ggml_permute(c, v, 0, 2, 1, 3), mask, 0.25f, max_bias, softcap);
            ggml_flash_attn_ext_add_sinks(sum, has_sinks ? sink : nullptr);
        } else {
            ggml_tensor * scores  = ggml_mul_mat(c, k, q);
            ggml_tensor * weights = ggml_soft_max_ext(c, scores, mask, 0.25f, max_bias);

            ggml_soft_max_add_sinks(weights, has_sinks ? sink : nullptr);
            ggml_set_cached_keys(scores);
            sum = ggml_mul_mat(c, v, weights);
        }

        ggml_tensor * out   = flash ? sum : ggml_cont(c, ggml_permute(c, sum, 0, 2, 1, 3));
        ggml_cgraph * graph = ggml_new_graph(c);

        ggml_build_forward_expand(graph, out);
        ggml_set_sum_order(sum, order);
        ggml_backend_cpu_set_n_threads(backend, n_threads);
        ggml_backend_graph_compute(backend, graph);
        return floats((float *) out->data, (float *) out->data + ggml_nelements(out));
    }

    ints scattered_cells() const {
        ints cells(n_entries + rng() % 40, -1);
        std::iota(cells.begin(), cells.begin() + n_entries, 0);

        switch (rng() % 4) {
            case 0: break;
            case 1: std::rotate(cells.begin(), cells.begin() + rng() % cells.size(), cells.end()); break;
            case 2: std::stable_sort(cells.begin(), cells.end(), [&](int a, int b) { return a % n_seqs < b % n_seqs; }); break;
            case 3: std::shuffle(cells.begin(), cells.end(), rng); break;
        }
        return cells;
    }

    // one head of an entry, as the cache rounds it
    floats cached(const floats & all, int entry, int head) const {
        floats row(&all[entry*width + head*size], &all[entry*width + head*size] + size), packed(size);
        if (type != GGML_TYPE_F32) {
            write(type, row.data(), packed.data(), size);
            ggml_get_type_traits(type)->to_float(packed.data(), row.data(), size);
        }
        return row;
    }

    // of the token's last head
    double error(const floats & found, const ints & entries, int token) const {
        const float * query = &queries[((token + 1)*n_heads - 1)*size];

        std::vector<double> sums(size);
        double              total = has_sinks ? exp(sinks.back()) : 0, error = 0;

        // ALiBi's slopes have one series for a power of two of heads, and another for the rest
        const int    n_first = 1 << (int) log2(n_heads);
        const double slope   = exp2(-max_bias/n_first*(n_heads == n_first ? n_heads : n_heads - n_first - 0.5));

        for (const int entry : entries) {
            const floats key = cached(keys, entry, kv_heads - 1), value = cached(values, entry, kv_heads - 1);
            const double score  = 0.25*std::inner_product(key.begin(), key.end(), query, 0.0);
            const double weight = exp((softcap > 0 ? softcap*tanh(score/softcap) : score) + slope*bias_of(entry));

            total += weight;
            for (int d = 0; d < size; ++d) {
                sums[d] += weight*value[d];
            }
        }
        for (int d = 0; d < size; ++d) {
            error += fabs(found[(n_heads - 1)*size + d] - sums[d]/total)/size;
        }
        return error;
    }
};

int main(int argc, char ** argv) {
    setenv("GGML_CPU_KEEP_THREADS", "1", 1);

    ggml_backend_ptr backend(ggml_backend_cpu_init());
    ((void (*)(ggml_backend_t, bool)) ggml_backend_reg_get_proc_address(ggml_backend_cpu_reg(), "ggml_backend_set_exact"))(backend.get(), true);

    const int n_cases = argc > 1 ? atoi(argv[1]) : 0;
    if (n_cases <= 0) {
        fprintf(stderr, "usage: %s NUMBER-OF-CASES\n", argv[0]);
        return 2;
    }

    for (int i = 0; i < n_cases; ++i) {
        const problem p;
        const floats  batch = p.compute(backend.get(), p.scattered_cells(), 0, p.n_tokens, pick({ 1, 2, 3, 7, 16 }));
        const int     token = rng() % p.n_tokens;

        ints entries;
        for (int entry = 0; entry < p.n_entries; ++entry) {
            if (p.sees(token, entry)) {
                entries.push_back(entry);
            }
        }

        const floats alone = p.compute(backend.get(), entries, token, 1, 1);
        const bool   same  = memcmp(alone.data(), &batch[token*alone.size()], alone.size()*sizeof(float)) == 0;
        const double error = p.error(alone, entries, token);

        if (!same || !(error < 1e-5)) {
            fprintf(stderr, "error: case %d has %s bits in a batch, and an error of %g\n", i, same ? "the same" : "other", error);
            return 1;
        }
    }
    printf("attention has the same bits in all %d cases\n", n_cases);
}
