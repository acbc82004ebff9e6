// Included in front of a program, this puts each backend that it makes with ggml_backend_dev_init into exact mode.

#include "ggml-backend.h"

static ggml_backend_t init_exact_backend(ggml_backend_dev_t device, const char * params) {
    ggml_backend_t backend = ggml_backend_dev_init(device, params);
    void * set_exact = ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), "ggml_backend_set_exact");

    GGML_ASSERT(backend && set_exact);
    ((void (*)(ggml_backend_t, bool)) set_exact)(backend, true);
    return backend;
}

#define ggml_backend_dev_init init_exact_backend
