"""The SYCL runtime reads its variables once, so each case has a process of its own."""

import json
import os
import subprocess
import sys

import pytest

from support.device import INFO

needs_sycl = pytest.mark.skipif("sycl" not in [backend.name for backend in INFO.backends], reason="needs --target sycl")


def engine(*args, code=0, **variables):
    """`python -m patchq_engine`, with none of the runtime's variables but those given."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("ONEAPI_", "OCL_", "SYCL_"))}
    command = [sys.executable, "-m", "patchq_engine", *args, "--json"]
    result = subprocess.run(command, env=env | variables, capture_output=True, text=True)
    assert result.returncode == code, result.stderr[-2000:]
    return result.stderr if code else json.loads(result.stdout)
