"""Stop strings and log-probabilities, which are the same with any drafter."""

import random

import numpy as np
import pytest

from patchq_engine import Batch, InputError, Sampler, generate
from support.engine import assert_same, new_context
from support.speculation import MEMORIES, PROMPT, new_sampler, oracle, serial


def forced(context, text, **options):
    """A generation that has to write `text`, one byte to a token, and then end."""
    return generate(context, PROMPT, sampler=Sampler(context.model, grammar=f'root ::= "{text}"'), **options)


@pytest.mark.parametrize("memory", MEMORIES)
def test_against_a_search_of_the_whole_text(request, memory):
    name, n_rs_seq = MEMORIES[memory]
    rng, context = random.Random(0), new_context(request.getfixturevalue(name), n_rs_seq=n_rs_seq)
    reasons = set()
    for _ in range(40):
        text = "".join(rng.choices("aabé", k=14))
        stops = ["".join(rng.choices("abé", k=rng.randint(2, 4))) for _ in range(rng.randint(1, 2))]
        seen = next((text[:end] for end in range(len(text) + 1) if any(stop in text[:end] for stop in stops)), None)
        expected = text if seen is None else seen[: min(seen.index(stop) for stop in stops if stop in seen)]
        tokens = [3 + byte for byte in (seen or text).encode()] + ([] if seen else [context.model.vocab.eos])
        drafter = oracle([3 + byte for byte in text.encode()], rng.randint(1, 9))
        for options in ({}, {"drafter": drafter}, {"drafter": drafter, "windows": 2}):
            result = forced(context, text, stop=stops, **options)
            assert "".join(piece.text for piece in result) == result.text == expected
            assert (result.tokens, result.stop_reason) == (tokens, "stop" if seen else "end")
            assert context.memory.tokens() == PROMPT + tokens[:-1]
            reasons.add(result.stop_reason)
    assert reasons == {"stop", "end"}


def test_text_that_was_held_back_is_given_at_any_other_end(llama):
    assert [piece.text for piece in forced(new_context(llama), "xabc", stop="abd", max_tokens=3)] == ["x", "", "ab"]
    with new_context(llama, n_ctx=256, kv_unified=True) as context:
        context.decode(Batch.of([5] * (256 - len(PROMPT) - 2), seq=1))
        result = forced(context, "xabc", stop="abd")
        assert ([piece.text for piece in result], result.stop_reason) == (["x", "", "ab"], "context")


@pytest.mark.parametrize("count", range(1, 7))
def test_after_stop_the_text_is_what_was_streamed(llama, count):
    result, streamed = forced(new_context(llama), "xabcéy", stop="abd"), ""
    for piece in result:
        streamed += piece.text
        if len(result.tokens) == count:
            result.stop()
    assert (result.text, len(result.tokens), result.stop_reason) == (streamed, count, "early")


@pytest.mark.parametrize("stop", ["", ["a", ""], [b"a"]])
def test_a_stop_string_that_is_none(llama, stop):
    with pytest.raises(InputError, match="stop string"):
        generate(new_context(llama), PROMPT, stop=stop)


@pytest.mark.parametrize("count", [0, 4])
@pytest.mark.parametrize("length", [0, 5])
def test_log_probabilities_are_the_models_own(llama, length, count):
    tokens, logits = serial(llama, "grammar")
    drafter = oracle(tokens, length, lambda index: index == 3)
    options = {"sampler": new_sampler(llama, "grammar"), "drafter": drafter, "logprobs": count}
    result = generate(new_context(llama), PROMPT, 20, **options)
    assert [piece.logprobs for piece in result] == result.logprobs and result.tokens == tokens[:20]
    for token, row, found in zip(tokens, logits, result.logprobs, strict=False):
        expected = np.log(np.exp(row) / np.exp(row).sum())
        assert_same([found.chosen, *found.top.values()], expected[[token, *found.top]])
        assert_same([found.chosen, *found.top.values()], [expected[token], *np.sort(expected)[::-1][:count]])
