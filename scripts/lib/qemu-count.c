// A plugin for qemu-user. At the system call 4242 it prints the instructions that were run since the last such call.
// Debian's package has no qemu-plugin.h, so the few declarations that are needed stand here.

#include <inttypes.h>
#include <stdio.h>

typedef uint64_t word;

void qemu_plugin_register_vcpu_tb_trans_cb(word id, void (*callback)(word id, void * block));
void qemu_plugin_register_vcpu_tb_exec_cb(void * block, void (*callback)(unsigned cpu, void * data), int flags, void * data);
void qemu_plugin_register_vcpu_syscall_cb(
    word id, void (*callback)(word id, unsigned cpu, int64_t number, word, word, word, word, word, word, word, word));
size_t qemu_plugin_tb_n_insns(const void * block);

int qemu_plugin_version = PLUGIN_VERSION;

static uint64_t count;

static void on_run(unsigned cpu, void * n_instructions) {
    count += (uintptr_t) n_instructions;
}

static void on_translation(word id, void * block) {
    qemu_plugin_register_vcpu_tb_exec_cb(block, on_run, 0, (void *) qemu_plugin_tb_n_insns(block));
}

static void on_system_call(word id, unsigned cpu, int64_t number, word a, word b, word c, word d, word e, word f, word g, word h) {
    if (number == 4242) {
        printf("count %" PRIu64 "\n", count);
        fflush(stdout);
        count = 0;
    }
}

int qemu_plugin_install(word id, const void * info, int argc, char ** argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_vcpu_syscall_cb(id, on_system_call);
    return 0;
}
