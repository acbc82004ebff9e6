"""Nextn embeddings are read in the layout that they were written in, whatever `masked` has become since."""

import pytest

from patchq_engine import Context
from support.engine import alone, assert_same, batch_of, new_context

SEQS = [0, 1, 1, 0, 1, 0]
OUTPUTS = [2, 3, 4]


@pytest.mark.parametrize("masked", [True, False], ids=["masked-then-unmasked", "unmasked-then-masked"])
def test_flipping_masked_before_the_read(qwen35, masked):
    batch = batch_of(SEQS, OUTPUTS)
    expected = alone(qwen35, batch, Context.nextn_embeddings, Context.set_nextn)
    with new_context(qwen35) as context:
        context.set_nextn(masked=masked)
        context.decode(batch)
        context.set_nextn(masked=not masked)
        assert_same(context.nextn_embeddings(), expected[OUTPUTS] if masked else expected)


def test_switching_nextn_off_before_the_read(qwen35):
    batch = batch_of(SEQS, OUTPUTS)
    expected = alone(qwen35, batch, Context.nextn_embeddings, Context.set_nextn)
    with new_context(qwen35) as context:
        context.set_nextn(masked=True)
        context.decode(batch)
        context.set_nextn(False)
        assert_same(context.nextn_embeddings(), expected[OUTPUTS])


def test_a_flip_does_not_swap_rows_of_the_next_buffer(qwen35):
    """Masked, the nextn buffer has 4 rows. Swapping 12 token rows in it would reach the layer inputs behind it."""
    batch = batch_of([0, 1] * 6, outputs=[10, 11])
    expected = alone(qwen35, batch, lambda c, row: c.layer_inputs(1, row), lambda c: c.set_layer_input(1))
    with new_context(qwen35) as context:
        context.set_nextn(masked=True)
        context.set_layer_input(1)
        context.decode(batch)
        context.set_nextn(masked=False)
        assert_same(context.layer_inputs(1), expected)
