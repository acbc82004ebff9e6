// Multiplies repacked weights of each type by batches of several sizes, in both modes. check_arm.py runs it.
// Each product stands between two system calls for qemu-count.c, and is followed by a line with a hash of each row.

#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "ggml-cpu.h"
#include "repack.h"

#include <algorithm>
#include <cstdio>
#include <random>
#include <string_view>
#include <unistd.h>
#include <vector>

constexpr int WIDTH = 1024, N_WEIGHTS = 512, MAX_ROWS = 32;

static std::vector<float> random_values(size_t n) {
    std::minstd_rand   rng(n);
    std::vector<float> values(n);
    for (float & value : values) {
        value = (int) (rng() % 2001 - 1000)/997.0f;
    }
    return values;
}

static void multiply(ggml_backend_t backend, ggml_tensor * weights, const std::vector<float> & values, int n_rows, bool exact) {
    ggml_backend_reg_t reg = ggml_backend_cpu_reg();
    ((void (*)(ggml_backend_t, bool)) ggml_backend_reg_get_proc_address(reg, "ggml_backend_set_exact"))(backend, exact);

    ggml_context * ctx = ggml_init({ 1 << 20, nullptr, false });
    ggml_tensor *  x   = ggml_new_tensor_2d(ctx, GGML_TYPE_F32, WIDTH, n_rows);
    ggml_tensor *  out = ggml_mul_mat(ctx, weights, x);
    ggml_cgraph *  graph = ggml_new_graph(ctx);

    std::copy_n(values.begin(), WIDTH*n_rows, (float *) x->data);
    ggml_build_forward_expand(graph, out);

    // the first product compares the kernels and takes the work buffer
    ggml_backend_graph_compute(backend, graph);
    syscall(4242);
    ggml_backend_graph_compute(backend, graph);
    syscall(4242);

    printf("product %s %d %s", ggml_type_name(weights->type), n_rows, exact ? "exact" : "stock");
    for (int row = 0; row < n_rows; ++row) {
        printf(" %zx", std::hash<std::string_view>()({ (const char *) out->data + row*out->nb[1], out->nb[1] }));
    }
    printf("\n");
    fflush(stdout);
    ggml_free(ctx);
}

int main() {
    ggml_log_set([](ggml_log_level, const char *, void *) {}, nullptr);

    ggml_backend_t backend = ggml_backend_cpu_init();
    ggml_backend_cpu_set_n_threads(backend, 1);

    const std::vector<float> values = random_values(WIDTH*MAX_ROWS);
    const std::vector<float> pool   = random_values(WIDTH*9);

    for (const ggml_type type : { GGML_TYPE_Q1_0, GGML_TYPE_Q4_0, GGML_TYPE_Q8_0, GGML_TYPE_IQ4_NL, GGML_TYPE_MXFP4,
                                  GGML_TYPE_Q4_K, GGML_TYPE_Q5_K, GGML_TYPE_Q6_K }) {
        ggml_context *        ctx     = ggml_init({ ggml_tensor_overhead(), nullptr, true });
        ggml_tensor *         weights = ggml_new_tensor_2d(ctx, type, WIDTH, N_WEIGHTS);
        ggml_backend_buffer_t buffer  = ggml_backend_alloc_ctx_tensors_from_buft(ctx, ggml_backend_cpu_repack_buffer_type());
        GGML_ASSERT(weights->extra && "this type is not repacked");

        // quantizing is slow under qemu, so the blocks are drawn from a few rows
        const size_t      size = ggml_type_size(type);
        std::vector<char> blocks(ggml_row_size(type, pool.size()));
        std::vector<char> data(ggml_nbytes(weights));
        std::minstd_rand  rng;

        ggml_get_type_traits(type)->from_float_ref(pool.data(), blocks.data(), pool.size());
        for (size_t at = 0; at < data.size(); at += size) {
            std::copy_n(&blocks[rng() % (blocks.size()/size)*size], size, &data[at]);
        }
        ggml_backend_tensor_set(weights, data.data(), 0, data.size());

        for (const int n_rows : { 1, 3, 4, 7, MAX_ROWS }) {
            multiply(backend, weights, values, n_rows, false);
            multiply(backend, weights, values, n_rows, true);
        }
        ggml_backend_buffer_free(buffer);
        ggml_free(ctx);
    }
    ggml_backend_free(backend);
}
