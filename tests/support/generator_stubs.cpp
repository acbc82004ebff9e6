// What upstream's test-llama-archs needs of its common library in order to write models: a log, here a silent one.

#include "common.h"
#include "log.h"

void common_init() {}
common_log * common_log_main() { return nullptr; }
void common_log_add(common_log *, ggml_log_level, const char *, ...) {}
void common_log_flush(common_log *) {}
int common_log_get_verbosity(ggml_log_level) { return LOG_LEVEL_DEBUG; }
int common_log_get_verbosity_thold() { return LOG_LEVEL_OUTPUT; }
void common_log_set_verbosity_thold(int) {}
