"""The vector kernel is compiled for three pairs of cache types, and any other pair still runs on the device."""

import re

import numpy as np
import pytest

from patchq_engine import Model, _params
from patchq_engine.raw import LIB_DIR, lib
from support import tiny_models
from support.device import load_on_device
from support.engine import new_context
from support.sycl import build_has, needs_split, needs_sycl

pytestmark = needs_sycl

Q5_1 = 7  # GGML_TYPE_Q5_1, which only C and the server offer


def test_three_pairs_are_compiled_unless_all_are_asked_for():
    if build_has("GGML_SYCL_FA_VEC_ALL") is not False:
        pytest.skip("needs the folder of a build without -o fa-all")
    instance = rb"ggml_sycl_flash_attn_ext_vec_caseILi64ELi(\d+)ELi(\d+)E"
    pairs = {(int(k), int(v)) for k, v in re.findall(instance, (LIB_DIR / "libggml-sycl.so").read_bytes())}
    assert pairs == {(kind, kind) for kind in (lib.GGML_TYPE_F16, lib.GGML_TYPE_Q4_0, lib.GGML_TYPE_Q8_0)}


def wide_llama(folder):
    """The vector kernel takes heads of 64 or more."""
    return tiny_models.write_llama(folder / "wide.gguf", **{"attention.head_count": 1, "attention.head_count_kv": 1})


def logits_of_single_tokens(model, cache_type):
    """The vector kernel is for batches of one or two tokens."""
    with new_context(model, n_seq_max=1, cache_type=cache_type, flash_attention=True) as context:
        for token in range(10, 16):
            context.decode([token])
        return context.logits(-1)


@needs_split
@pytest.mark.parametrize("cache_type", ["f16", "q8_0", "q5_1"])
def test_a_pair_with_the_kernel_and_one_without(tmp_path, monkeypatch, cache_type):
    monkeypatch.setitem(_params._CACHE_TYPES, "q5_1", Q5_1)
    path = wide_llama(tmp_path)
    with load_on_device(path) as model, Model(path, device="CPU") as on_cpu:
        actual, expected = (logits_of_single_tokens(side, cache_type) for side in (model, on_cpu))
    assert np.abs(expected).max() > 1
    np.testing.assert_allclose(actual, expected, rtol=0, atol=0.15, equal_nan=False)
