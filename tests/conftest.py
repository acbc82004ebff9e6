"""The tiny models. The imports are late, as the tool's tests run without the engine."""

import functools
import os
import signal
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("support")

# A shell starts background jobs with SIGINT ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Tests run side by side, and one that asks for several threads must get them.
os.environ["GGML_CPU_KEEP_THREADS"] = "1"


def _model_fixture(name):
    @pytest.fixture(scope="session", name=name)
    def fixture(tmp_path_factory):
        from support import device, tiny_models

        path = getattr(tiny_models, f"write_{name}")(tmp_path_factory.mktemp(name) / f"{name}.gguf")
        with device.load_on_device(path) as model:
            yield model

    return fixture


llama, qwen35, eagle3 = map(_model_fixture, ("llama", "qwen35", "eagle3"))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A function from the name of another architecture to a small model of it."""
    from support import device, other_models

    with ExitStack() as stack:

        @functools.cache
        def load(name):
            path = other_models.write(tmp_path_factory.mktemp(name) / f"{name}.gguf", name)
            return stack.enter_context(device.load_on_device(path))

        yield load


@pytest.fixture(scope="session")
def near_ties(tmp_path_factory):
    """The library that support/near_ties.cpp makes, to be preloaded."""
    from support.near_ties import compile_library

    return compile_library(tmp_path_factory.mktemp("shim") / "near_ties.so")
