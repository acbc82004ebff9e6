"""`generate` gives the serial tokens on every architecture, however its drafts go."""

import numpy as np
import pytest

from patchq_engine import (
    Dist,
    Greedy,
    IgnoreEos,
    InputError,
    Logprobs,
    Penalties,
    Sampler,
    generate,
    generate_many,
    generate_together,
    score,
)
from support.engine import new_context
from support.walk import difference, fresh_logits, tolerance

PROMPT = [3 + 11 * number % 120 for number in range(37)]  # longer than the sliding window
COUNT = 14


def drafter(expected, is_wrong):
    def draft(tokens, limit):
        start = len(tokens) - len(PROMPT)
        return [(token + is_wrong(index)) % 128 for index, token in enumerate(expected[start : start + min(limit, 3)])]

    return draft


def test_drafts_change_no_token(model):
    sampler = Sampler(model, IgnoreEos(), Penalties(presence=1e4), Greedy())  # or the model would repeat one token
    try:
        serial = generate(new_context(model, n_seq_max=1), PROMPT, COUNT, sampler=sampler, logprobs=model.n_vocab)
    except InputError as error:
        pytest.skip(str(error))
    expected = serial.finish().tokens
    assert len(expected) == COUNT
    wrong, half_right = drafter(expected, lambda index: True), drafter(expected, lambda index: index >= 1)

    def assert_serial(result):
        """Equal tokens could hide a state that is a little wrong, so the last row's values are compared too."""
        assert result.tokens == expected and result.counts.drafted > result.counts.accepted
        row = fresh_logits(model, PROMPT + expected[:-1])[-1]
        found = row.copy()
        found[list(result.logprobs[-1].top)] = list(result.logprobs[-1].top.values())
        assert difference(found - found.max(), row - row.max()) < 2 * tolerance(model)

    options = {"sampler": sampler, "logprobs": model.n_vocab}
    with new_context(model, n_ctx=1536, n_seq_max=3, n_ubatch=64, n_rs_seq=3, swa_full=False) as context:
        assert_serial(generate(context, PROMPT, COUNT, drafter=half_right, windows=2, **options).finish())
        results = [
            generate(context, PROMPT, COUNT, drafter=each, seq=seq, **options)
            for seq, each in enumerate([wrong, half_right])
        ]
        assert len(list(generate_together(results))) == 2 * COUNT
        for result in results:
            assert_serial(result)


@pytest.mark.parametrize("kv_unified", [False, True])
def test_rollouts_made_together_have_the_scores_that_they_get_later(model, kv_unified):
    samplers = [Sampler(model, IgnoreEos(), Dist(seed)) for seed in range(3)]
    # Each sequence has room for more than 256 tokens, so that LongRoPE takes the factors of `fresh_logits`.
    with new_context(model, n_ctx=1024, n_seq_max=2, n_ubatch=64, kv_unified=kv_unified, swa_full=False) as context:
        try:
            rollouts = generate_many(context, [PROMPT] * 3, 6, sampler=samplers, logprobs=0)
        except InputError as error:
            pytest.skip(str(error))
        scores = score(context, PROMPT, [rollout.tokens for rollout in rollouts], seq=1)
        expected = [[each.chosen for each in rollout.logprobs] for rollout in rollouts]
        assert scores == expected or not context.exact
    limit = 2 * tolerance(model)
    for rollout, values in zip(rollouts, scores, strict=True):
        rows = fresh_logits(model, PROMPT + rollout.tokens[:-1])[-6:]
        for row, token, value, chosen in zip(rows, rollout.tokens, values, rollout.logprobs, strict=True):
            fresh = Logprobs.of(row, token, 0).chosen
            assert max(abs(value - fresh), abs(chosen.chosen - fresh)) < limit * row[np.isfinite(row)].std()
