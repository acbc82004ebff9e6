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

def work(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass

def decode(stall, spend=time.sleep):
    seen = {}

    @ffi.callback("bool(void *)")
    def callback(_):
        if not seen:
            started = time.process_time()
            spend(stall)
            seen.update(cpu=time.process_time() - started, threads=1 + len(os.listdir("/proc/self/task")) - idle)
        return False

    lib.llama_set_abort_callback(context.raw, callback, ffi.NULL)
    context.decode([5])
    return seen

seen = {"stalled": decode(0.5)}
seen["next"] = decode(1)  # one thread now seems to get a tenth of a core, which two beat even on a busy machine
time.sleep(1.1)
seen["later"] = decode(0.2, work)
seen["after work"] = decode(0)
print(json.dumps(seen))
"""


@pytest.fixture(scope="module")
def decodes(llama):
    """From a process of its own, as the engine remembers the load that it has met."""
    variables = [
        "OPENBLAS_NUM_THREADS=1",  # NumPy's threads would spin too
        "GGML_CPU_KEEP_THREADS=0",
        "MALLOC_PERTURB_=1",  # so that a field which is never set is not zero by luck
    ]
    return json.loads(subprocess.check_output(["env", *variables, sys.executable, "-c", STALL, llama.path], timeout=40))


def test_a_waiting_thread_sleeps(decodes):
    assert decodes["stalled"]["threads"] == 2 and decodes["stalled"]["cpu"] < 0.03


def test_one_thread_takes_over_for_a_while(decodes):
    assert (decodes["next"]["threads"], decodes["later"]["threads"]) == (1, 2)


def test_a_long_graph_is_no_stall_if_its_time_is_spent_working(decodes):
    assert decodes["after work"]["threads"] == 2
