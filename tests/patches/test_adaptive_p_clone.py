"""A clone of adaptive-p draws what the original goes on to draw."""

import numpy as np
import pytest

from patchq_engine import AdaptiveP, Sampler


@pytest.mark.parametrize("pending", [False, True], ids=["after-accept", "between-pick-and-accept"])
def test_a_clone_continues(llama, pending):
    rows = np.random.default_rng(0).normal(size=(31, llama.n_vocab))
    sampler = Sampler(llama, AdaptiveP(target=0.02, seed=1))
    for row in rows[:10]:
        sampler.sample(row)
    token = sampler.pick(rows[10]) if pending else None
    clone = sampler.clone()
    if pending:
        sampler.accept(token)
        clone.accept(token)
    assert [clone.sample(row) for row in rows[11:]] == [sampler.sample(row) for row in rows[11:]]
