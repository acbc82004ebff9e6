"""Scores against rollouts, and against a fresh context for each continuation."""

import numpy as np
import pytest

from patchq_engine import (
    Batch,
    ContextFullError,
    DecodeError,
    Dist,
    IgnoreEos,
    InputError,
    Sampler,
    generate,
    generate_many,
    score,
)
from support.engine import assert_same, new_context
from support.speculation import PROMPT


def count_rows(context):
    """Return a list that gets the number of rows and of outputs of each batch."""
    counts = []
    decode = context.decode

    def counting(batch):
        counts.append((len(batch), sum(row.output for row in batch.rows)))
        decode(batch)

    context.decode = counting
    return counts


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("llama", {}),
        ("llama", {"n_batch": 16}),
        ("qwen35", {"n_rs_seq": 3}),
        ("gemma3", {"swa_full": False, "n_ubatch": 8}),
    ],
)
def test_scores_have_the_bits_of_rollouts_and_the_prompt_is_evaluated_once(request, tiny, name, options):
    model = tiny(name) if name == "gemma3" else request.getfixturevalue(name)
    lengths, prompt = [300, 0, 1, 2, 70], PROMPT * 20
    rollouts = [
        generate(
            new_context(model, n_seq_max=1),
            prompt,
            length,
            sampler=Sampler(model, IgnoreEos(), Dist(length)),
            logprobs=0,
        ).finish()
        for length in lengths
    ]
    context = new_context(model, n_ctx=2048, n_seq_max=2, **options)
    context.decode(Batch.of([7] * 9, seq=1))
    counts = count_rows(context)
    scores = score(context, prompt, [rollout.tokens for rollout in rollouts], seq=1)
    expected = [[each.chosen for each in rollout.logprobs] for rollout in rollouts]
    assert list(map(len, scores)) == lengths
    assert_same(np.concatenate(scores), np.concatenate(expected))
    assert scores == expected or not context.exact
    assert sum(rows for rows, _ in counts) == len(prompt) + 299 + 1 + 69
    assert max(outputs for _, outputs in counts) <= 64


def test_scores_are_the_logarithms_of_a_plain_softmax(llama):
    context = new_context(llama)
    context.decode(Batch.of([*PROMPT, 40, 41], all_outputs=True))
    weights = np.exp(context.logits()[-3:])
    expected = np.log(weights[range(3), [40, 41, 42]] / weights.sum(axis=1))
    counts = count_rows(context)
    assert_same(score(context, PROMPT, [[40, 41, 42]])[0], expected)
    assert counts == [(1, 1), (2, 2)]  # the sequence held the prompt


def test_a_text_continues_the_prompt_with_no_space_or_bos_before_it(llama):
    context = new_context(llama)
    tokens = [3 + ord("c"), llama.vocab.eos]
    assert score(context, "ab", ["c</s>", ""]) == score(context, llama.vocab.tokenize("ab"), [tokens, []])


def test_what_cannot_be_scored_changes_nothing(llama):
    context = new_context(llama)
    assert len(score(context, [5] * 250, [[6] * 7])[0]) == 7
    before = context.memory.tokens()
    with pytest.raises(ContextFullError, match="continuation 1 need 257 places"):
        score(context, [4] * 250, [[6], [6] * 8])
    for prompt, continuations in (([], [[5]]), ("a", "bc"), ("a", [[259]])):
        with pytest.raises(InputError):
            score(context, prompt, continuations)
    assert context.memory.tokens() == before


def test_rollouts_leave_room_in_a_shared_cache(llama):
    context = new_context(llama, n_ctx=256, kv_unified=True)
    prompts = [[10 + index] * 50 for index in range(4)]
    generate_many(context, prompts, 10, sampler=Sampler(llama, IgnoreEos(), Dist(1)))
    assert_same(score(context, [7] * 250, [[8, 9]])[0], score(new_context(llama), [7] * 250, [[8, 9]])[0])


@pytest.mark.parametrize("name", ["llama", "qwen35"])
def test_a_shared_cache_with_no_room_stays_as_it_was(request, name):
    context = new_context(request.getfixturevalue(name), n_ctx=256, kv_unified=True)
    context.decode(Batch.of([5] * 150, seq=1))
    context.memory.copy(1, 2)  # which takes no room
    expected = score(context, [6] * 50, [[8, 9]])
    with pytest.raises(ContextFullError, match="other sequences fill the shared cache"):
        score(context, [7] * 50, [[8] * 100])
    assert context.memory.tokens() == [6] * 50 + [8]
    context.memory.copy(1, 0)
    with pytest.raises(DecodeError, match="Sequence 0 has lost what it held"):
        score(context, [7] * 50, [[8] * 100])
    assert_same(score(context, [6] * 50, [[8, 9]])[0], expected[0])


@pytest.mark.parametrize("pooling", ["mean", "cls", "last"])
def test_a_context_that_pools_is_refused_before_any_work(llama, pooling):
    context = new_context(llama, embeddings=True, pooling=pooling)
    context.decode([5, 6])
    for call, arguments in ((generate, (PROMPT, 2)), (generate_many, ([PROMPT] * 2, 2)), (score, (PROMPT, [[8]]))):
        with pytest.raises(InputError, match="pools embeddings gives no logits"):
            call(context, *arguments)
    assert context.memory.tokens() == [5, 6]
