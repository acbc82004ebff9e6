"""`generate` and the two drafters that come with it. tests/patches/test_verifier.py has the property tests."""

import random
from itertools import islice

import pytest

from patchq_engine import (
    AdaptiveP,
    Batch,
    ClosedError,
    ContextFullError,
    Dist,
    Greedy,
    HistoryError,
    IgnoreEos,
    InputError,
    LogitBias,
    Model,
    ModelDrafter,
    NgramDrafter,
    Sampler,
    SamplerError,
    TopK,
    generate,
    generate_many,
    parity,
)
from support import tiny_models
from support.device import DEVICE
from support.engine import new_context
from support.speculation import PROMPT, new_sampler, oracle, serial


def assert_usable(context):
    sampler = new_sampler(context.model, "greedy")
    assert generate(context, PROMPT, 10, sampler=sampler).finish().tokens == serial(context.model, "greedy")[0][:10]


def test_pieces_stream_whole_characters_until_the_end(llama):
    result = generate(new_context(llama), "x", 50, sampler=Sampler(llama, grammar='root ::= "aé"'))
    assert (next(result).text, result.tokens, result.stop_reason) == ("a", [3 + ord("a")], None)
    assert [piece.text for piece in result] == ["", "é", ""]
    assert (result.text, result.tokens[-1], result.stop_reason) == ("aé", llama.vocab.eos, "end")


@pytest.mark.parametrize("windows", [1, 2])
@pytest.mark.parametrize("draft", ["llama", "qwen35"])
@pytest.mark.parametrize("target", ["llama", "qwen35"])
def test_a_draft_model(request, target, draft, windows):
    target, draft = request.getfixturevalue(target), request.getfixturevalue(draft)
    drafter = ModelDrafter(new_context(draft), target)
    for name in ("greedy", "penalties"):  # the drafter starts again on the second, and is then often wrong
        sampler = new_sampler(target, name)
        result = generate(new_context(target), PROMPT, 40, sampler=sampler, drafter=drafter, windows=windows).finish()
        assert result.tokens == serial(target, name)[0] and result.counts.drafted > 20
        if target is draft and name == "greedy":
            # It is wrong only where it guesses the end, which the target's sampler bans.
            ends = sum(row.argmax() == target.vocab.eos for row in serial(target, name)[1])
            assert (result.counts.accepted == result.counts.drafted) == (not ends) and result.counts.accepted >= 30


def test_a_recurrent_draft_model_guesses_the_same_whatever_it_was_asked_before(qwen35):
    rng, used, text = random.Random(0), ModelDrafter(new_context(qwen35), qwen35, max_tokens=3), list(PROMPT)
    for _ in range(30):
        guesses = used(text, 3)
        assert guesses == ModelDrafter(new_context(qwen35), qwen35)(text, 3)[: len(guesses)] != []
        text = text[: len(text) - rng.choice([0, 0, 2])] + guesses[: rng.randint(0, 3)] + [rng.randrange(259)]


def test_a_draft_model_with_another_vocabulary(llama, tmp_path):
    other = Model(tiny_models.write_llama(tmp_path / "m.gguf", first_token="<other>"))
    with pytest.raises(InputError, match=r"another vocabulary .* differ from token 0"):
        ModelDrafter(new_context(other), llama)


def test_ngram_follows_the_longest_match_and_goes_round_a_repetition():
    assert NgramDrafter()([1, 2, 3, 4], 8) == []
    assert NgramDrafter()([*range(20), 99, 12, 77, *range(13)], 4) == [13, 14, 15, 16]
    assert NgramDrafter()([1, 2, 3] * 6, 7) == [1, 2, 3, 1, 2, 3, 1]


def test_ngram_forgets_guesses_that_were_taken_back():
    rng, used, steady, text = random.Random(0), NgramDrafter(), NgramDrafter(), [1, 2]
    for _ in range(300):
        draft = used(text, 9)
        assert draft == steady(text, 9)
        used(text + draft + [9], 9)  # as a second window asks
        text.append(text[-rng.choice([2] * 9 + [1])] if rng.random() < 0.9 else rng.randrange(5))


def test_ngram_drafts_much_of_a_copy_and_learns_to_leave_noise_alone():
    def drafted(text, prompt_length):
        drafter = NgramDrafter()
        return [len(drafter(text[:end], 99)) for end in range(prompt_length, len(text))]

    rng = random.Random(0)
    noise, passage = rng.choices(range(30), k=400), rng.sample(range(1000), 100)
    assert sum(drafted(noise, 100)[50:]) < 10
    assert min(drafted(passage * 2, 100)[20:]) >= 16


@pytest.mark.parametrize("windows", [1, 2])
@pytest.mark.parametrize("name", ["llama", "qwen35"])
def test_a_full_context_is_a_stop_reason(request, name, windows):
    model = request.getfixturevalue(name)
    with new_context(model) as context:
        sampler, count = new_sampler(model, "greedy"), context.n_ctx_seq - len(PROMPT) + 1
        drafter = oracle(serial(model, "greedy", count)[0] + [5] * 20, 7)
        result = generate(context, PROMPT, 10_000, sampler=sampler, drafter=drafter, windows=windows).finish()
        assert (result.stop_reason, result.tokens) == ("context", serial(model, "greedy", count)[0])
        assert_usable(context)


def test_a_context_that_another_sequence_has_filled(llama):
    with new_context(llama, n_ctx=256, kv_unified=True) as context:
        context.decode(Batch.of([5] * (256 - len(PROMPT) - 9), seq=1))
        expected = serial(llama, "greedy")[0]
        result = generate(
            context, PROMPT, 30, sampler=new_sampler(llama, "greedy"), drafter=oracle(expected, 7)
        ).finish()
        assert (result.stop_reason, result.tokens) == ("context", expected[:10])


def test_errors_leave_the_context_usable(qwen35):
    with new_context(qwen35) as context:
        with pytest.raises(ContextFullError, match="the prompt has 257 tokens, and the context holds 256"):
            generate(context, [5] * 257, 1)
        with pytest.raises(InputError, match="no tokens"):
            generate(context, [], 1)
        with pytest.raises(InputError, match="decode them first"):
            generate(context, b"text", 1)
        Sampler(qwen35, grammar='root ::= "{0,2001}" [{0,2001}]{0,2000} # {0,2001}')
        with pytest.raises(SamplerError, match="at most 2000, not 2001"):
            Sampler(qwen35, grammar='root ::= "a"{0,2001}')
        used = Sampler(qwen35)
        used.accept(5)
        with pytest.raises(HistoryError):
            generate(context, PROMPT, 1, sampler=used)
        with pytest.raises(SamplerError):
            generate(
                context, PROMPT, 9, sampler=Sampler(qwen35, IgnoreEos(), Greedy(), grammar='root ::= "a"')
            ).finish()
        assert_usable(context)
        with pytest.raises(InputError, match="a token must be"):
            generate(context, PROMPT, 9, drafter=lambda tokens, limit: [259]).finish()
        abandoned = generate(context, PROMPT, 30, drafter=lambda tokens, limit: [5] * 99, windows=2)
        assert len(list(islice(abandoned, 3))) == 3
        abandoned.close()
        assert_usable(context)
        assert generate(context, PROMPT, 0).finish().stop_reason == "length"


def test_tokens_that_the_file_suppresses_are_never_generated(tmp_path):
    allowed = {3 + byte for byte in b"abc"}
    keys = {"tokenizer.ggml.suppress_tokens": [token for token in range(259) if token not in allowed]}
    model = Model(tiny_models.write_llama(tmp_path / "m.gguf", **keys), device=DEVICE)
    context = new_context(model)
    samplers = [None, Sampler(model, LogitBias({5: 1e30}), TopK(40), Dist(1)), Sampler(model, AdaptiveP(0.01, 1))]
    for sampler in [*samplers, Sampler(model, Dist(1), grammar="root ::= [b-z]+")]:
        result = generate(context, PROMPT, 12, sampler=sampler, drafter=lambda *_: [5, 5]).finish()
        assert set(result.tokens) <= allowed and len(result.tokens) == 12
    with pytest.raises(SamplerError):
        generate(context, PROMPT, 1, sampler=Sampler(model, Dist(1), grammar='root ::= "z"')).finish()
    assert {token for result in generate_many(context, ["a", "b"], 9) for token in result.tokens} <= allowed
    comparison = parity.compare(context, "", PROMPT, 12, ModelDrafter(new_context(model), model), 1, 0.02)
    assert comparison.ok and comparison.accepted == comparison.drafted > 0
    context.attach_sampler(1, Dist(1))
    context.decode(Batch.of(PROMPT, seq=1))
    assert context.sampled_token(-1) in allowed


def test_an_abandoned_generation_cannot_disturb_the_next_on_its_sequence(llama):
    context, expected = new_context(llama), serial(llama, "greedy")[0]
    old = generate(context, [9, 8, 7], 30)
    next(old)
    new = generate(context, PROMPT, 30, sampler=new_sampler(llama, "greedy"), drafter=oracle(expected, 2), windows=2)
    next(new)
    with pytest.raises(ClosedError):
        next(old)
    old.close()
    assert new.finish().tokens == expected[:30] and new.counts.replayed == 0
