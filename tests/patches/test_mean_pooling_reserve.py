"""Mean pooling works when the number of sequences does not divide the micro-batch."""

import pytest

from patchq_engine import Context
from support.engine import alone, assert_same, batch_of, new_context


@pytest.mark.parametrize("from_the_start", [True, False], ids=["on-from-the-start", "switched-on-later"])
def test_three_sequences_in_a_micro_batch_of_512(llama, from_the_start):
    batch = batch_of([0, 1, 2, 0, 1, 2])
    rows = alone(llama, batch, Context.embeddings, embeddings=True)
    with new_context(llama, n_seq_max=3, n_ubatch=512, pooling="mean", embeddings=from_the_start) as context:
        context.set_embeddings()
        context.decode(batch)
        assert_same([context.pooled_embedding(seq) for seq in range(3)], (rows[:3] + rows[3:]) / 2)
