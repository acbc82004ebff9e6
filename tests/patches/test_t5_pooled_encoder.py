"""T5's decoder attends to the encoder's rows, whatever pooling the context has."""

import pytest

from support.engine import assert_same, new_context


def logits(model, pooling, embeddings):
    with new_context(model, n_seq_max=1, pooling=pooling, embeddings=embeddings) as context:
        context.encode([7, 8, 9, 10])
        context.set_embeddings(False)
        context.decode([11])
        return context.logits()


@pytest.mark.parametrize("embeddings", [False, True])
@pytest.mark.parametrize("pooling", ["mean", "last"])
def test_against_no_pooling(tiny, pooling, embeddings):
    assert_same(logits(tiny("t5"), pooling, embeddings), logits(tiny("t5"), "none", False))
