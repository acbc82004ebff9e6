"""A thread that waits for another does not keep a core busy, and threads that hold each other up give way to one."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, to count threads")

# The first thread calls the abort callback after each node, so a sleep there is as if it had lost its core.
STALL = """
import json, os, sys, time
from patchq_engine import Context, Model
from patchq_engine.raw import ffi, lib

context = Context(Model(sys.argv[1], device="CPU"), n_threads=2)
idle = len(os.listdir("/proc/self/task"))

def decode(stall):
    seen = {}

    @ffi.callback("bool(void *)")
    def callback(_):
        if not seen:
            started = time.process_time()
            time.sleep(stall)
            seen.update(cpu=time.process_time() - started, threads=1 + len(os.listdir("/proc/self/task")) - idle)
        return False

    lib.llama_set_abort_callback(context.raw, callback, ffi.NULL)
    context.decode([5])
    return seen

stalled, next_one = decode(0.5), decode(0)
time.sleep(2.1)
print(json.dumps({"stalled": stalled, "next": next_one, "later": decode(0)}))
"""


@pytest.fixture(scope="module")
def decodes(llama):
    """From a process of its own, as the engine remembers the load that it has met. NumPy's threads would spin too."""
    command = ["env", "OPENBLAS_NUM_THREADS=1", "GGML_CPU_KEEP_THREADS=0", sys.executable, "-c", STALL, llama.path]
    return json.loads(subprocess.check_output(command))


def test_a_waiting_thread_sleeps(decodes):
    assert decodes["stalled"]["threads"] == 2 and decodes["stalled"]["cpu"] < 0.03


def test_one_thread_takes_over_for_a_while(decodes):
    assert (decodes["next"]["threads"], decodes["later"]["threads"]) == (1, 2)
