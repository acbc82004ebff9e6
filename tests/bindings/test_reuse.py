"""`generate` reuses what a sequence holds, and never answers another prompt than its own."""

import random
import zlib

import pytest

from patchq_engine import Batch, InputError, Verifier, generate
from patchq_engine.raw import lib
from support.engine import assert_same, new_context
from support.speculation import PROMPT, new_sampler, oracle, serial

OTHER = [1, *range(50, 50 + len(PROMPT))]


def run(context, prompt, count=6, **options):
    """The generation, and how many of its prompt's tokens were kept in the sequence."""
    result = generate(context, prompt, count, sampler=new_sampler(context.model, "greedy"), logprobs=3, **options)
    return result, context.memory.next_position(options.get("seq", 0))


def assert_as_fresh(result, model, prompt):
    """By the first row's values, which any wrong history moves."""
    fresh = run(new_context(model), prompt, 1)[0].finish()
    assert_same(*(sorted(each.logprobs[0].top.values()) for each in (result.finish(), fresh)))


def test_the_shared_start_is_kept(llama):
    context = new_context(llama)
    first = run(context, PROMPT)[0].finish()
    assert context.memory.tokens() == PROMPT + first.tokens[:-1]
    for prompt, shared in [([*PROMPT, *first.tokens, 9], len(PROMPT) + 5), (PROMPT, len(PROMPT) - 1), (OTHER, 1)]:
        result, kept = run(context, prompt)
        assert kept == shared
        assert_as_fresh(result, llama, prompt)
    assert run(context, OTHER, n_past=0)[1] == 0


@pytest.mark.parametrize("name", ["llama", "qwen35"])
def test_after_any_other_use_of_the_context(request, name):
    model, rng = request.getfixturevalue(name), random.Random(1)
    context, saved, reused = new_context(model, n_rs_seq=2), [], 0
    for _ in range(80):
        seq, other = rng.sample(range(4), 2)
        held = context.memory.tokens(seq)
        saved.append(context.memory.save(other))
        match rng.randrange(4):
            case 0:
                context.decode(Batch.of(rng.choices(range(3, 6), k=3), seq=seq))
            case 1:
                context.memory.copy(other, seq)
            case 2:
                context.memory.load(rng.choice(saved), seq)
            case 3:
                context.memory.truncate(seq, rng.randint(0, len(held)))
        prompt = [*rng.choice([held, context.memory.tokens(seq)])[:60], *rng.choices(range(3, 6), k=3)]
        result, kept = run(context, prompt, 2, seq=seq)
        assert_as_fresh(result, model, prompt)
        reused += kept > 0
    assert reused > 25


def test_a_stale_n_past_is_an_error_and_changes_nothing(llama):
    context = new_context(llama)
    context.decode(OTHER)
    state = context.memory.save()
    context.memory.load(state, 1)
    for seq in (0, 1):
        with pytest.raises(
            InputError, match=f"at position 1 the sequence holds token 50 and the prompt has {PROMPT[1]}"
        ):
            run(context, PROMPT, seq=seq, n_past=5)
        assert context.memory.tokens(seq) == OTHER


def test_a_state_of_the_first_format_loads_and_takes_n_past(llama):
    old = new_context(llama)
    old.decode(PROMPT[:-1])
    data = old.memory.save()[12 + 4 * (len(PROMPT) - 1) :]
    assert len(data) == lib.llama_state_seq_get_size(old.raw, 0)
    context = new_context(llama)
    for seq, n_past in enumerate([len(PROMPT) - 1, None]):
        context.memory.load(b"PQS1" + zlib.crc32(data).to_bytes(4, "little") + data, seq)
        assert context.memory.tokens(seq) == [None] * (len(PROMPT) - 1)
        result, kept = run(context, PROMPT, seq=seq, n_past=n_past)
        assert (result.finish().tokens, kept) == (serial(llama, "greedy")[0][:6], n_past or 0)


def test_nothing_is_reused_once_the_raw_layer_has_the_context(llama):
    context = new_context(llama)
    context.decode(Batch.of(OTHER, seq=1))
    memory = lib.llama_get_memory(context.raw)
    context.decode(PROMPT)
    lib.llama_memory_seq_rm(memory, 0, -1, -1)
    lib.llama_memory_seq_cp(memory, 1, 0, -1, -1)
    assert_as_fresh(run(context, PROMPT)[0], llama, PROMPT)


def test_a_sequence_that_is_replaced_under_a_verifier_is_evaluated_again(llama):
    context = new_context(llama)
    verifier = Verifier(context, PROMPT, new_sampler(llama, "greedy"))
    verifier.commit(verifier.submit(PROMPT[-1:]))
    context.decode(Batch.of(OTHER, seq=1))
    context.memory.copy(1, 0)
    assert_same(verifier.logits(verifier.submit(verifier.history[-1:]))[0], serial(llama, "greedy")[1][1])


@pytest.mark.parametrize("windows", [0, 1, 2])
def test_stopping_early_keeps_the_sequence_and_closing_empties_it(llama, windows):
    context, expected = new_context(llama), serial(llama, "greedy")[0]
    options = {"drafter": oracle(expected, 7), "windows": windows} if windows else {}
    result = run(context, PROMPT, 30, **options)[0]
    pieces = [next(result) for _ in range(3)]
    result.stop()
    result.close()
    assert (list(result), result.tokens, result.stop_reason) == ([], expected[:3], "early")
    assert result.text.startswith("".join(piece.text for piece in pieces))
    following, kept = run(context, PROMPT + result.tokens)
    assert (kept, next(following).token) == (len(PROMPT) + 2, expected[3])
    following.close()
    assert context.memory.tokens() == []
