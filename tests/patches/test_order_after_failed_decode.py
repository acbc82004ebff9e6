"""A batch that does not fit leaves the outputs of the batch before it as they were."""

import pytest

from patchq_engine import Batch, Context, ContextFullError
from patchq_engine.raw import lib
from support.engine import alone, assert_same, batch_of, new_context

BATCH = batch_of([0, 1, 0, 1, 0, 1])


def decode_and_then_overflow(context):
    context.decode(BATCH)
    with pytest.raises(ContextFullError):
        context.decode(Batch.of([5] * context.n_ctx_seq, seq=0))


def test_output_rows_stay_in_batch_order(llama):
    with new_context(llama) as context:
        decode_and_then_overflow(context)
        assert_same(context.logits(), alone(llama, BATCH, Context.logits))


def test_token_rows_stay_in_batch_order(llama):
    expected = alone(llama, BATCH, lambda c, row: c.layer_inputs(1, row), lambda c: c.set_layer_input(1))
    with new_context(llama) as context:
        context.set_layer_input(1)
        decode_and_then_overflow(context)
        assert_same(context.layer_inputs(1), expected)


def test_pooled_embeddings_stay_readable(llama):
    expected = alone(llama, BATCH, Context.embeddings, embeddings=True)
    with new_context(llama, embeddings=True, pooling="last") as context:
        decode_and_then_overflow(context)
        assert_same([context.pooled_embedding(0), context.pooled_embedding(1)], expected[4:])


def test_pooled_embeddings_go_with_the_next_batch_that_fits(llama):
    with new_context(llama, embeddings=True, pooling="last") as context:
        decode_and_then_overflow(context)
        context.decode(Batch.of([5], seq=0))
        assert lib.llama_get_embeddings_seq(context.raw, 0) and not lib.llama_get_embeddings_seq(context.raw, 1)
