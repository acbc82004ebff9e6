"""A quantized MLA model with one head, whose `attn_v_b` is repacked, takes two sequences in a batch."""

import logging

import gguf
import numpy as np
import pytest

from patchq_engine import Batch, Model
from support import tiny_models
from support.exact import assert_same_bits, exact_context, needs_cpu, random_tokens, serial_logits
from support.tiny_models import EMBD, FF, VOCAB

pytestmark = needs_cpu

KEYS = {
    "block_count": 1,
    "leading_dense_block_count": 1,
    "expert_feed_forward_length": 32,
    "expert_shared_count": 1,
    "rope.dimension_count": 32,
    "attention.head_count": 1,
    "attention.head_count_kv": 1,
    "attention.q_lora_rank": 0,
    "attention.kv_lora_rank": 64,
    "attention.key_length": 96,
    "attention.value_length": 64,
    "attention.key_length_mla": 64,
    "attention.value_length_mla": 32,
}
LAYER = {
    "attn_norm": (EMBD,),
    "attn_q": (EMBD, 64),
    "attn_kv_a_mqa": (EMBD, 96),
    "attn_kv_a_norm": (64,),
    "attn_k_b": (32, 64),
    "attn_v_b": (64, 32),
    "attn_output": (32, EMBD),
    "ffn_norm": (EMBD,),
    "ffn_gate": (EMBD, FF),
    "ffn_up": (EMBD, FF),
    "ffn_down": (FF, EMBD),
}


def add_quantized_values(writer, name, shape):
    if "attn_v_b" not in name:
        return False
    kind = gguf.GGMLQuantizationType.Q4_0
    values = np.random.default_rng(0).normal(0, 0.15, shape[::-1]).astype(np.float32)
    writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
    return True


@pytest.mark.parametrize("count", [1, 6])
@pytest.mark.parametrize("exact", [False, True])
def test_two_streams(tmp_path, caplog, count, exact):
    shapes = {"token_embd.weight": (EMBD, VOCAB), "output_norm.weight": (EMBD,)}
    shapes |= {f"blk.0.{name}.weight": shape for name, shape in LAYER.items()}
    with caplog.at_level(logging.DEBUG, "patchq_engine"):
        model = Model(tiny_models.write(tmp_path / "m.gguf", "deepseek2", KEYS, shapes, add_own=add_quantized_values))
    if "CPU_REPACK model buffer" not in caplog.text:
        pytest.skip("this CPU has no repacked q4_0")
    texts = [random_tokens(count, seq) for seq in range(2)]
    context = exact_context(model, n_seq_max=2, n_threads=2, flash_attention=False, exact=exact)
    context.decode(Batch([row for seq in range(2) for row in Batch.of(texts[seq], seq=seq, all_outputs=True).rows]))
    expected = np.concatenate([serial_logits(model, text, flash_attention=False) for text in texts])
    if exact:
        assert_same_bits(context.logits(), expected)
    else:
        assert np.std(context.logits() - expected) < 0.03 * np.std(expected)
