"""Decodes on two threads, one of which stalls, in a process of their own: the engine remembers the load it has met."""

import json
import subprocess
import sys

import pytest

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, to count threads")

# The first thread calls the abort callback after each node, so the other waits for whatever is done there.
_START = """
import json, os, subprocess, sys, time
from patchq_engine import Context, Model
from patchq_engine.raw import ffi, lib

model = Model(sys.argv[1], device="CPU")
Context(model, n_threads=1).decode([5])  # so that no page is cold
context = Context(model, n_threads=2)
idle = len(os.listdir("/proc/self/task"))

def work(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass

def work_among_others(seconds):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    others = [subprocess.Popen(["sh", "-c", f"while kill -0 {os.getpid()}; do :; done"]) for _ in range(5)]
    work(seconds)
    for other in others:
        other.kill()
        other.wait()
    os.sched_setaffinity(0, cores)

def decode(stall, spend=time.sleep, tokens=1):
    seen = {}

    @ffi.callback("bool(void *)")
    def callback(_):
        if not seen:
            started = time.process_time()
            spend(stall)
            seen.update(cpu=time.process_time() - started, threads=1 + len(os.listdir("/proc/self/task")) - idle)
        return False

    lib.llama_set_abort_callback(context.raw, callback, ffi.NULL)
    context.decode([5] * tokens)
    return seen
"""


def observe(model, steps):
    """Run `steps`, which call `decode` and leave in `seen` what is returned."""
    variables = [
        "OPENBLAS_NUM_THREADS=1",  # NumPy's threads would spin too
        "GGML_CPU_KEEP_THREADS=0",
        "MALLOC_PERTURB_=1",  # so that a field which is never set is not zero by luck
    ]
    command = ["env", *variables, sys.executable, "-c", f"{_START}{steps}\nprint(json.dumps(seen))", model.path]
    return json.loads(subprocess.check_output(command, timeout=40))
