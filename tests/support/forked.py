"""Run patchq in a fork of a process that has imported it. Imports would else take half of the tool's tests' time."""

import multiprocessing
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

import patchq

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([module.name for module in pkgutil.walk_packages(patchq.__path__, "patchq.")])


def run_forked(arguments, cwd):
    """Return the exit code, stdout and stderr of the command, run with this process's environment."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = _PROCESSES.Process(target=_run, args=(arguments, cwd, dict(os.environ), outputs))
        process.start()
        process.join()
        return process.exitcode, *(output.read_text() for output in outputs)


def _run(arguments, cwd, environment, outputs):
    from patchq.__main__ import run

    for descriptor, output in enumerate(outputs, 1):
        with output.open("ab") as file:
            os.dup2(file.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["patchq", *map(str, arguments)]
    run()
