"""A row of a matrix product has the same bits in any batch, for every type of weights."""

import gguf
import numpy as np
import pytest

from patchq_engine import Context, Model
from support import weight_types
from support.exact import (
    SIZES,
    assert_same_bits,
    assert_same_in_batches_and_on_threads,
    exact_context,
    logits_in_batches,
    needs_cpu,
    random_tokens,
)

pytestmark = needs_cpu

TOKENS = random_tokens(sum(SIZES))


@pytest.mark.parametrize("name", [name for name in weight_types.NAMES if name not in weight_types.REPACKED])
@pytest.mark.parametrize("experts", [False, True], ids=["dense", "experts"])
def test_batches_and_threads(tmp_path, name, experts):
    """The other types need the next patch too, and its test has them."""
    with Model(weight_types.write(tmp_path / "m.gguf", name, experts=experts)) as model:
        # From 64 rows on, the result would depend on the patch for attention too.
        assert_same_in_batches_and_on_threads(model, n_ubatch=61)


@pytest.mark.parametrize("name", weight_types.NAMES)
def test_the_values_are_as_near_to_the_true_ones_as_upstreams(tmp_path, name):
    """The true ones come from the same weights in F32, by upstream's kernels."""

    def logits(exact, **kind):
        with Model(weight_types.write(tmp_path / "m.gguf", name, **kind)) as model:
            return logits_in_batches(Context(model, n_threads=1, exact=exact), TOKENS[:24], [24])

    true = logits(False, as_floats=True)
    ours, upstreams = (np.std(logits(exact) - true) / np.std(true) for exact in (True, False))
    assert ours < 1.3 * upstreams + 1e-3 < 0.2


@pytest.mark.parametrize(("name", "large_scale", "zeros"), [("q4_0", b"\x00\x7b", 0x88), ("mxfp4", b"\xa0", 0)])
def test_a_block_of_zeros_adds_nothing_whatever_its_scale(tmp_path, name, large_scale, zeros):
    def logits(scale):
        path = weight_types.write(tmp_path / "m.gguf", name)
        block = np.frombuffer(scale + bytes([zeros] * 16), np.uint8)
        for tensor in gguf.GGUFReader(path, "r+").tensors:
            if tensor.tensor_type.name == name.upper():
                tensor.data[:, len(block) : 2 * len(block)] = block
        with Model(path) as model:
            return logits_in_batches(exact_context(model), TOKENS[:5], [5])

    assert_same_bits(logits(large_scale), logits(bytes(len(large_scale))))
