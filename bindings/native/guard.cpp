#include "guard.h"

#include <cstdio>
#include <stdexcept>
#include <string>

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

int32_t patchq_process(llama_context * ctx, llama_process_type type, llama_batch_ext * batch, bool catch_assertions) {
    return guarded<int32_t>(catch_assertions, -3, [&] { return llama_process(ctx, type, batch); });
}

void patchq_discard_log(ggml_log_level, const char *, void *) {
}
