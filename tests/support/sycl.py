"""The SYCL runtime reads its variables once, so each case has a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import tiny_models
from support.device import INFO

needs_sycl = pytest.mark.skipif("sycl" not in [backend.name for backend in INFO.backends], reason="needs --target sycl")

SELECTOR = {"ONEAPI_DEVICE_SELECTOR": "opencl:cpu"}


def build_has(switch):
    """Whether a CMake switch is on in the build folder. None if that folder is not at hand."""
    cache = Path(os.environ.get("PATCHQ_BUILD", ""), "CMakeCache.txt")
    return f"\n{switch}:BOOL=ON\n" in cache.read_text() if cache.exists() else None


needs_split = pytest.mark.skipif(
    os.environ.get("ONEAPI_DEVICE_SELECTOR") == "opencl:cpu" and not build_has("PATCHQ_SYCL_SPLIT"),
    reason="needs -o split, or the OpenCL CPU device takes minutes to compile these kernels",
)


def selector():
    """The variable that chose this process's device, for another process."""
    return {name: value for name, value in os.environ.items() if name in SELECTOR}


def python(*args, **variables):
    """Run Python with none of the runtime's variables but those given."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("ONEAPI_", "OCL_", "SYCL_"))}
    return subprocess.run([sys.executable, *args], env=env | variables, capture_output=True, text=True)


def engine(*args, code=0, **variables):
    """Run `python -m patchq_engine` in that way, and return its JSON, or its error."""
    result = python("-m", "patchq_engine", *args, "--json", **variables)
    assert result.returncode == code, result.stderr[-2000:]
    return result.stderr if code else json.loads(result.stdout)


def generate_on_both(folder, *options, **variables):
    """Continue one prompt on the OpenCL CPU device and on the CPU backend, and return both results."""
    generate = ["generate", tiny_models.write_llama(folder / "llama.gguf"), "--prompt=abc", *options]
    return engine(*generate, **SELECTOR, **variables), engine(*generate, "--device=CPU", **SELECTOR, **variables)
