"""Exact mode on what upstream's generator writes no model of, and with the options that change a graph."""

import numpy as np
import pytest

from patchq_engine import Adapter, Batch, Model
from support import tiny_models
from support.exact import (
    SIZES,
    assert_same_bits,
    exact_context,
    logits_in_batches,
    needs_cpu,
    random_tokens,
    serial_logits,
)

pytestmark = needs_cpu

TOKENS = random_tokens(sum(SIZES))


@pytest.mark.parametrize("name", ["rwkv6", "rwkv7"])
def test_rwkv(tiny, name):
    context = exact_context(tiny(name), n_seq_max=2, n_threads=3)
    expected = serial_logits(tiny(name), TOKENS)
    assert_same_bits(logits_in_batches(context, TOKENS, SIZES), expected)
    context.memory.clear()
    context.decode(Batch(Batch.of(TOKENS[::-1]).rows + Batch.of(TOKENS, seq=1, all_outputs=True).rows))
    assert_same_bits(context.logits()[1:], expected)


def test_t5_beside_another_sequence(tiny):
    def logits(others, sizes):
        context = exact_context(tiny("t5"), n_seq_max=2, kv_unified=True)
        context.encode(Batch(Batch.of(others, seq=1).rows + Batch.of(TOKENS[:21]).rows))
        if others:
            context.decode(Batch.of(others, seq=1))
        return logits_in_batches(context, TOKENS, sizes)

    assert_same_bits(logits(random_tokens(5, 1), SIZES), logits([], [1]))


def test_with_an_adapter(tmp_path):
    with Model(tiny_models.write_llama(tmp_path / "m.gguf")) as model:
        adapters = {Adapter(model, tiny_models.write_lora(tmp_path / "lora.gguf")[0]): 1.0}
        found = logits_in_batches(exact_context(model, adapters=adapters), TOKENS, SIZES)
        assert_same_bits(found, serial_logits(model, TOKENS, adapters=adapters))


@pytest.mark.parametrize("pooling", ["none", "last"])
def test_embeddings_of_a_decoder(qwen35, pooling):
    def last_embedding(size):
        context = exact_context(qwen35, embeddings=True, pooling=pooling)
        for first in range(0, len(TOKENS), size):
            context.decode(TOKENS[first : first + size])
        return np.array([context.embeddings(-1) if pooling == "none" else context.pooled_embedding()])

    assert_same_bits(last_embedding(len(TOKENS)), last_embedding(1))
