"""A backend sampler reads any row of the logits, whatever the size of the vocabulary."""

import pytest

from patchq_engine import Batch, Dist, Greedy, TopK, TopP
from support.device import INFO
from support.engine import batch_of, new_context
from support.tiny_models import VOCAB

pytestmark = pytest.mark.skipif(INFO.target != "vulkan", reason="only Vulkan needs aligned rows")

# The first stage is the one that reads the row: by argmax, top-k, argsort and softmax.
CHAINS = {"greedy": [Greedy()], "top-k": [TopK(3), Dist(1)], "top-p": [TopP(0.1), Dist(1)], "dist": [Dist(1)]}


def sampled(model, batch, stages):
    with new_context(model) as context:
        for row in batch.rows:
            context.attach_sampler(row.seq, *stages)
        context.decode(batch)
        return [context.sampled_token(index) for index in range(len(batch.rows))]


@pytest.mark.parametrize("chain", CHAINS)
def test_each_row_gives_the_token_that_it_gives_alone(llama, chain):
    assert VOCAB % 2, "rows of this length are aligned anyway"
    batch = batch_of([0, 1])
    expected = [sampled(llama, Batch([row]), CHAINS[chain])[0] for row in batch.rows]
    assert expected[0] != expected[1]
    assert sampled(llama, batch, CHAINS[chain]) == expected
