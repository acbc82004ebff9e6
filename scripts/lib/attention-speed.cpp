// The speed of attention alone in exact mode against upstream's, by one thread's CPU time. scripts/benchmarks/attention runs it.
// Arguments choose lines: each must be one of a line's words, such as `flash`, `q8_0`, `8000`, `d64` or `g4`.

#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "ggml-cpp.h"
#include "ggml-cpu.h"
#include "ggml-order.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <random>
#include <string>
#include <vector>

constexpr int    KV_HEADS    = 8;
constexpr size_t CACHE_BYTES = 96 << 20; // the layers take turns, so that none stays in the processor's cache

// one sequence, or eight that share the cache: each in a stretch of its own, or with their cells in turn
enum layout { ALONE, APART, MIXED };

struct setting {
    bool      flash;
    ggml_type type;
    layout    cells;
    int       n_cached, head_size, group;
};

static double cpu_seconds() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec*1e-9;
}

static void fill_randomly(ggml_tensor * t) {
    std::minstd_rand   rng;
    std::vector<float> values(32*1021);
    for (float & value : values) {
        value = std::normal_distribution<float>()(rng);
    }

    std::vector<char> pool(ggml_row_size(t->type, values.size()));
    ggml_quantize_chunk(t->type, values.data(), pool.data(), 0, 1, values.size(), nullptr);

    for (size_t at = 0; at < ggml_nbytes(t); at += pool.size()) {
        ggml_backend_tensor_set(t, pool.data(), at, std::min(pool.size(), ggml_nbytes(t) - at));
    }
}

// One layer's attention as llama.cpp builds it, for n_rows new tokens. Several sequences bring equally many.
class layer {
public:
    layer(const setting & s, const ggml_tensor * cache, int n_rows) : ctx(ggml_init({ 1 << 20, nullptr, true })), cache(cache) {
        ggml_context * c = ctx.get();

        const int n_kv = GGML_PAD(s.n_cached + n_rows, 256);
        const int used = n_rows > 8 ? 2 : KV_HEADS; // to keep the turns short

        ggml_tensor * queries = ggml_new_tensor_3d(c, GGML_TYPE_F32, s.head_size, used*s.group, n_rows);
        ggml_tensor * mask    = ggml_new_tensor_2d(c, s.flash ? GGML_TYPE_F16 : GGML_TYPE_F32, n_kv, n_rows);
        ggml_tensor * order   = ggml_new_tensor_1d(c, GGML_TYPE_I32, n_kv);
        ggml_tensor * q       = ggml_permute(c, queries, 0, 2, 1, 3);

        k = ggml_new_tensor_3d(c, s.type, s.head_size, n_kv, used);
        v = s.flash ? ggml_dup_tensor(c, k) : ggml_new_tensor_3d(c, s.type, n_kv, s.head_size, used);
        take_turn(0);

        k->nb[2] = ggml_row_size(s.type, s.head_size);
        k->nb[1] = k->nb[2]*KV_HEADS;
        if (s.flash) {
            std::copy_n(k->nb, GGML_MAX_DIMS, v->nb);
        }

        const float scale = 1/std::sqrt(s.head_size);

        ggml_tensor * out;
        if (s.flash) {
            out = ggml_flash_attn_ext(c, q, k, v, mask, scale, 0, 0);
        } else {
            ggml_tensor * scores = ggml_mul_mat(c, k, q);
            ggml_set_cached_keys(scores);
            out = ggml_mul_mat(c, v, ggml_soft_max_ext_inplace(c, scores, mask, scale, 0));
        }
        graph = ggml_new_graph(c);
        ggml_build_forward_expand(graph, out);
        ggml_set_sum_order(out, order);
        buffer.reset(ggml_backend_alloc_ctx_tensors_from_buft(c, ggml_backend_cpu_buffer_type()));

        fill_randomly(queries);

        const int n_seqs = s.cells == ALONE ? 1 : 8;
        const int length = s.n_cached/n_seqs;

        const auto cell_of = [&](int seq, int pos) { return s.cells == APART && pos < length ? seq*length + pos : pos*n_seqs + seq; };

        for (int i = 0; i < n_kv; ++i) {
            ((int32_t *) order->data)[i] = cell_of(i % n_seqs, i/n_seqs);
        }
        for (int row = 0; row < n_rows; ++row) {
            const int each = std::max(n_rows/n_seqs, 1);

            std::vector<float> bias(n_kv, -INFINITY);
            for (int pos = 0; pos <= length + row % each; ++pos) {
                bias[cell_of(row/each, pos)] = 0.0f;
            }
            ggml_quantize_chunk(mask->type, bias.data(), (char *) mask->data + row*mask->nb[1], 0, 1, n_kv, nullptr);
        }
    }

    double seconds(ggml_backend_t backend, bool exact) {
        ggml_backend_reg_t reg = ggml_backend_cpu_reg();
        ((void (*)(ggml_backend_t, bool)) ggml_backend_reg_get_proc_address(reg, "ggml_backend_set_exact"))(backend, exact);
        take_turn(++turn);

        const double start = cpu_seconds();
        ggml_backend_graph_compute(backend, graph);
        return cpu_seconds() - start;
    }

private:
    ggml_context_ptr        ctx;
    ggml_backend_buffer_ptr buffer;
    const ggml_tensor *     cache;
    ggml_tensor *           k, * v;
    ggml_cgraph *           graph;
    size_t                  turn = 0;

    void take_turn(size_t index) {
        const size_t size = ggml_row_size(k->type, k->ne[0]*k->ne[1]*KV_HEADS);

        k->data = (char *) cache->data + index % (ggml_nbytes(cache)/size/2)*2*size;
        v->data = (char *) k->data + size;
    }
};

// the median ratio of neighbouring turns
static double speed(ggml_backend_t backend, layer && l) {
    l.seconds(backend, true);

    std::vector<double> ratios;
    for (const double start = cpu_seconds(); ratios.size() < 3 || cpu_seconds() - start < 0.1;) {
        const double stock = l.seconds(backend, false);
        ratios.push_back(stock/l.seconds(backend, true));
    }
    std::sort(ratios.begin(), ratios.end());
    return ratios[ratios.size()/2];
}

static void measure(ggml_backend_t backend, bool flash, ggml_type type, layout cells, const std::vector<std::string> & wanted) {
    ggml_context_ptr        ctx(ggml_init({ ggml_tensor_overhead(), nullptr, true }));
    ggml_tensor *           cache = ggml_new_tensor_1d(ctx.get(), type, CACHE_BYTES/ggml_row_size(type, 32)*32);
    ggml_backend_buffer_ptr buffer;

    for (const int n_cached : { 600, 8000 }) {
        for (const int head_size : { 64, 128 }) {
            for (const int group : { 1, 4 }) {
                char title[64];
                snprintf(title, sizeof(title), " %s %-6s %s %4d d%-3d g%d ", flash ? "flash" : "plain", ggml_type_name(type),
                         cells == ALONE ? "alone" : cells == APART ? "apart" : "mixed", n_cached, head_size, group);

                const auto in_title = [&](const std::string & word) { return std::string(title).find(" " + word + " ") != std::string::npos; };
                if (!std::all_of(wanted.begin(), wanted.end(), in_title)) {
                    continue;
                }
                if (!buffer) {
                    buffer.reset(ggml_backend_alloc_ctx_tensors(ctx.get(), backend));
                    fill_randomly(cache);
                }

                printf("%s", title);
                for (const int n_rows : { 1, 2, 4, 8, 256 }) {
                    printf("%9.2f", speed(backend, layer({ flash, type, cells, n_cached, head_size, group }, cache, n_rows)));
                    fflush(stdout);
                }
                printf("\n");
            }
        }
    }
}

int main(int argc, char ** argv) {
    ggml_backend_ptr backend(ggml_backend_cpu_init());
    ggml_backend_cpu_set_n_threads(backend.get(), 1);

    const std::vector<std::string> wanted(argv + 1, argv + argc);

    printf("%-33s%9s%9s%9s%9s%9s\n", " rows:", "1", "2", "4", "8", "256");
    for (const ggml_type type : { GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_F32 }) {
        measure(backend.get(), false, type, ALONE, wanted);
    }
    for (const ggml_type type : { GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0, GGML_TYPE_Q4_1,
                                  GGML_TYPE_Q5_0, GGML_TYPE_Q5_1, GGML_TYPE_IQ4_NL }) {
        measure(backend.get(), true, type, ALONE, wanted);
    }
    for (const bool flash : { false, true }) {
        measure(backend.get(), flash, GGML_TYPE_F16, APART, wanted);
        measure(backend.get(), flash, GGML_TYPE_F16, MIXED, wanted);
    }
}
