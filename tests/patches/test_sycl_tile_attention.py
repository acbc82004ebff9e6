"""Flash attention over a prompt, which takes the tile kernel, gives the CPU backend's logits."""

import numpy as np
import pytest

from patchq_engine import Model
from support import tiny_models
from support.device import load_on_device
from support.engine import new_context
from support.exact import logits_in_batches, random_tokens
from support.sycl import needs_split, needs_sycl

pytestmark = [needs_sycl, needs_split]


def write_with_alibi(path):
    """Three heads of 64, so that ALiBi takes both of its formulas for a slope."""
    width, ff = 192, tiny_models.FF
    keys = {"block_count": 1, "embedding_length": width, "attention.head_count": 3, "attention.head_count_kv": 3}
    layer = {f"attn_{name}": (width, width) for name in ("q", "k", "v", "output")}
    layer |= {"attn_norm": (width,), "ffn_norm": (width,)}
    layer |= {"ffn_gate": (width, ff), "ffn_up": (width, ff), "ffn_down": (ff, width)}
    shapes = {"token_embd.weight": (width, tiny_models.VOCAB), "output_norm.weight": (width,)}
    shapes |= {f"blk.0.{name}.weight": shape for name, shape in layer.items()}
    return tiny_models.write(path, "refact", keys, shapes)


def write_plain(path):
    return tiny_models.write_llama(path, **{"attention.head_count": 1, "attention.head_count_kv": 1})


@pytest.mark.parametrize("write", [write_plain, write_with_alibi])
def test_a_prompt(tmp_path, write):
    def logits(model):
        return logits_in_batches(new_context(model, n_seq_max=1, cache_type="f16", flash_attention=True), tokens, [20])

    path, tokens = write(tmp_path / "m.gguf"), random_tokens(40)
    with load_on_device(path) as model, Model(path, device="CPU") as on_cpu:
        found, expected = logits(model), logits(on_cpu)
    assert np.abs(expected).max() > 1
    np.testing.assert_allclose(found, expected, rtol=0, atol=0.05, equal_nan=False)
