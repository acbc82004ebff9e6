"""Weights that the engine repacks give the same bits from four rows on, where it has a gemm, as for one row."""

import logging
import platform
import re
import subprocess
import sys

import pytest

from patchq_engine import Model
from support import weight_types
from support.exact import (
    assert_same_bits,
    assert_same_in_batches_and_on_threads,
    exact_context,
    logits_in_batches,
    needs_cpu,
    random_tokens,
    serial_logits,
)

pytestmark = needs_cpu

TOKENS = random_tokens(150)

SHOW_CHOICE = """
import logging, sys, patchq_engine
logging.basicConfig(level=logging.DEBUG, stream=sys.stdout)
patchq_engine.Context(patchq_engine.Model(sys.argv[1]), n_threads=1).decode([5] * 8)
"""


def load_repacked(path, name, caplog):
    with caplog.at_level(logging.DEBUG, "patchq_engine"):
        model = Model(weight_types.write(path, name))
    if "CPU_REPACK model buffer" not in caplog.text:
        pytest.skip(f"this CPU has no repacked {name}")
    return model


@pytest.mark.parametrize("name", weight_types.REPACKED)
@pytest.mark.parametrize("size", [4, 7, 16, 23, 150])
def test_each_tile_of_the_gemm(tmp_path, caplog, name, size):
    with load_repacked(tmp_path / "m.gguf", name, caplog) as model:
        assert_same_bits(logits_in_batches(exact_context(model), TOKENS, [size]), serial_logits(model, TOKENS))


@pytest.mark.parametrize("name", weight_types.REPACKED)
@pytest.mark.parametrize("experts", [False, True], ids=["dense", "experts"])
def test_batches_and_threads(tmp_path, name, experts):
    with Model(weight_types.write(tmp_path / "m.gguf", name, experts=experts)) as model:
        assert_same_in_batches_and_on_threads(model)


@pytest.mark.skipif(platform.machine() not in ("aarch64", "arm64"), reason="AVX2 has kernels of its own")
@pytest.mark.parametrize("name", weight_types.REPACKED)
def test_the_gemm_is_kept(tmp_path, caplog, name):
    """The engine tries the gemm once in each process, and would otherwise be exact but slow."""
    with load_repacked(tmp_path / "m.gguf", name, caplog) as model:
        log = subprocess.check_output([sys.executable, "-c", SHOW_CHOICE, model.path], text=True)
    assert re.findall(r"exact mode takes (\w+) for", log) == ["gemm"]
