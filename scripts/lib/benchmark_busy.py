"""Seconds for 200 tokens on the default threads and on one, on a quiet machine and with a busy process for each core.

The arguments are models, and the default is a tiny one. scripts/benchmarks/exact runs this.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from patchq_engine import Context, Greedy, IgnoreEos, Model, Sampler, generate
from patchq_engine._cores import usable_cores
from support import tiny_models

ROUNDS = 5


def seconds(model, n_threads):
    context, sampler = Context(model, n_threads=n_threads), Sampler(model, IgnoreEos(), Greedy())
    time.sleep(2.1)  # so that the engine has forgotten the load that it met before
    started = time.perf_counter()
    generate(context, [5, 6, 7], 200, sampler=sampler).finish()
    return time.perf_counter() - started


def measure(path, n_busy):
    with Model(path) as model, ExitStack() as stack:
        for _ in range(n_busy):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(process.kill)
        rounds = [(seconds(model, None), seconds(model, 1)) for _ in range(ROUNDS)]
    default, one = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"{Path(path).stem:24}{n_busy} busy: default {default:.3f} s, one thread {one:.3f} s, {default / one:.2f}x")


def main():
    with tempfile.TemporaryDirectory() as folder:
        for path in sys.argv[1:] or [tiny_models.write_llama(Path(folder, "tiny.gguf"))]:
            for n_busy in (0, usable_cores()):
                measure(path, n_busy)


if __name__ == "__main__":
    main()
