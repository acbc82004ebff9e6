"""A decided token is never verified again, so a near tie cannot stall generation and no random draw is used twice.

tests/support/near_ties.cpp makes every row a near tie that flips from pass to pass, and bounds the passes.
"""

import numpy as np
import pytest

from patchq_engine import Batch
from support.engine import TOLERANCE, new_context
from support.near_ties import RESTORED, assert_server_is_serial, drafting
from support.server import ASCII_ONLY, PROMPT, Server, draft_model, needs_server

pytestmark = needs_server


@pytest.mark.parametrize("slots", [1, 3])
@pytest.mark.parametrize("kind", ["ngram-mod", "draft-model", "recurrent-draft-model", "mtp", "eagle3"])
def test_the_server_passes_a_near_tie_twice_and_gives_the_serial_tokens(request, near_ties, kind, slots):
    assert_server_is_serial(*drafting(request, kind), near_ties, slots)


@pytest.mark.parametrize("backend", [[], ["--backend-sampling"]], ids=["host", "backend"])
def test_seeded_sampling_draws_once_for_each_token(qwen35, llama, near_ties, backend):
    options = {"temperature": 0.8, "top_k": 5, "seed": 7, **ASCII_ONLY}
    with Server(qwen35.path, *backend, preload=near_ties) as serial:
        expected = serial.complete(**options)["tokens"]
    with Server(qwen35.path, "--verbose", *backend, *draft_model(llama.path), preload=near_ties) as speculative:
        assert speculative.complete(**options)["tokens"] == expected
        assert RESTORED in speculative.log
        assert ("Backend sampler selected token" in speculative.log) == bool(backend)


def test_probabilities_come_from_the_deciding_pass(qwen35, llama, near_ties):
    def top_two(server):
        with server:
            rows = server.complete(n_probs=2, n_predict=40)["completion_probabilities"]
        return [
            (top["id"], pytest.approx(top["logprob"], abs=TOLERANCE)) for row in rows for top in row["top_logprobs"]
        ]

    expected = top_two(Server(qwen35.path, preload=near_ties))
    found = top_two(Server(qwen35.path, *draft_model(llama.path), preload=near_ties))
    assert len(expected) > 20 and [(token, logprob.expected) for token, logprob in found] == expected


def test_probabilistic_drafts_keep_the_targets_distribution(qwen35, llama):
    """A token's place in the cumulative distribution is uniform, so each tenth must get about a tenth of the tokens."""
    options = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "n_predict": 300}
    rng, places = np.random.default_rng(0), []
    with Server(qwen35.path, *draft_model(llama.path, "probabilistic")) as server:
        runs = [server.complete(seed=seed, **options)["tokens"] for seed in range(4)]
        assert RESTORED in server.log
    for tokens in runs:
        with new_context(qwen35, n_seq_max=1) as context:
            context.decode(Batch.of(PROMPT + tokens[:-1], all_outputs=True))
            weights = np.exp(context.logits()[len(PROMPT) - 1 :].astype(float))
        weights[:, qwen35.vocab.eos] = 0
        for token, row in zip(tokens, weights / weights.sum(axis=1, keepdims=True), strict=True):
            places.append(row[row > row[token]].sum() + rng.random() * row[token])
    shares = np.histogram(places, bins=10, range=(0, 1))[0] / len(places)
    assert np.abs(shares - 0.1).max() < 0.04, shares  # 4.6 standard deviations
