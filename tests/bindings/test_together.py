"""Generations that share batches each give the tokens that they would give alone."""

import random

import pytest

from patchq_engine import (
    Batch,
    ContextFullError,
    Dist,
    InputError,
    NgramDrafter,
    Sampler,
    generate,
    generate_many,
    generate_together,
)
from support.device import IS_GPU_WHEEL
from support.engine import new_context
from support.speculation import MEMORIES, PROMPT, new_sampler, oracle, serial

NAMES = ["greedy", "seeded", "grammar", "everything"]


def start(context, counts=(40, 25, 0, 33), **options):
    """The first has no drafter, and the others' drafts go wrong at different places."""
    generations = []
    for seq, (name, count) in enumerate(zip(NAMES, counts, strict=True)):
        drafter = oracle(serial(context.model, name)[0], 2 * seq, lambda index, seq=seq: index == seq)
        sampler = new_sampler(context.model, name)
        generations.append(generate(context, PROMPT, count, sampler=sampler, drafter=drafter, seq=seq, **options))
    return generations


@pytest.mark.parametrize("options", [{}, {"kv_unified": True}, {"n_batch": 8}], ids=["separate", "unified", "small"])
@pytest.mark.parametrize("windows", [1, 2])
@pytest.mark.parametrize("memory", MEMORIES)
def test_each_has_its_serial_tokens(request, memory, windows, options):
    name, n_rs_seq = MEMORIES[memory]
    model = request.getfixturevalue(name)
    generations = start(new_context(model, n_rs_seq=n_rs_seq, **options), windows=windows)
    pieces = list(generate_together(generations))
    for generation, name, count in zip(generations, NAMES, (40, 25, 0, 33), strict=True):
        assert [piece.token for owner, piece in pieces if owner is generation] == serial(model, name)[0][:count]
        assert generation.stop_reason == "length"


def test_they_share_each_batch(llama):
    context = new_context(llama)
    generations = [generate(context, PROMPT, 5, seq=seq, sampler=new_sampler(llama, "greedy")) for seq in range(4)]
    decodes = []
    lent = context._lent
    context._lent = lambda rows=(): decodes.append([row.seq for row in rows]) or lent(rows)
    list(generate_together(generations))
    assert [seqs for seqs in decodes if seqs] == [[0, 1, 2, 3]] * 5


def test_one_can_be_stopped_or_closed_meanwhile(llama):
    first, second, _, last = generations = start(new_context(llama))
    for generation, _ in generate_together(generations):
        if generation in (first, second) and len(generation.tokens) == 3:
            (generation.stop if generation is first else generation.close)()
    assert (len(first.tokens), len(second.tokens), last.tokens) == (3, 3, serial(llama, "everything")[0][:33])


def test_a_shared_cache_that_fills(llama):
    context = new_context(llama, n_ctx=256, n_seq_max=5, kv_unified=True)
    context.decode(Batch.of([5] * (256 - 4 * len(PROMPT) - 30), seq=4))
    generations = start(context, [40] * 4)
    list(generate_together(generations))
    for generation, name in zip(generations, NAMES, strict=True):
        assert generation.stop_reason == "context"
        assert generation.tokens == serial(llama, name)[0][: len(generation.tokens)] != []


def test_an_error_closes_them_all(llama):
    context = new_context(llama)
    generations = [generate(context, PROMPT, 9), generate(context, PROMPT, 9, seq=1, drafter=lambda *_: [999])]
    with pytest.raises(InputError, match="a token must be"):
        list(generate_together(generations))
    assert [context.memory.next_position(seq) for seq in (0, 1)] == [0, 0]


def test_what_cannot_run_together(llama):
    context = new_context(llama)
    with pytest.raises(InputError, match="give each a `seq`"):
        generate_together([generate(context, PROMPT), generate(context, PROMPT)])
    with pytest.raises(InputError, match="one context"):
        generate_together([generate(context, PROMPT), generate(new_context(llama), PROMPT, seq=1)])
    assert list(generate_together([])) == []


@pytest.mark.skipif(IS_GPU_WHEEL, reason="the bits are the same only in exact mode")
@pytest.mark.parametrize(
    "options",
    [{"n_batch": 16}, {"kv_unified": True, "n_ctx": 256}, {"n_seq_max": 1, "n_ctx": 256}],
    ids=["separate", "a shared cache that fills", "one sequence"],
)
@pytest.mark.parametrize("memory", MEMORIES)
def test_many_prompts_each_give_what_they_give_alone(request, memory, options):
    name, n_rs_seq = MEMORIES[memory]
    model, rng = request.getfixturevalue(name), random.Random(0)
    prompts = [rng.choices(range(3, 9), k=length) for length in (90, 1, 120, 250, 7, 60, 60, 256, 2, 100)]
    prompts[:0] = [prompts[0][:20] + prompts[2][:length] for length in (0, 30, 50)]  # the same beginnings
    samplers = [Sampler(model, Dist(seed)) for seed in range(len(prompts))]
    context = new_context(model, n_rs_seq=n_rs_seq, **options)
    context.decode(Batch.of([5] * 9, seq=context.n_seq_max - 1))
    shared = {"stop": list("abcd"), "logprobs": 1}
    results = generate_many(context, iter(prompts), 25, sampler=samplers, drafter=NgramDrafter(), **shared)
    for result, prompt, sampler in zip(results, prompts, samplers, strict=True):
        alone = generate(new_context(model), prompt, 25, sampler=sampler, **shared).finish()
        for attribute in ("tokens", "text", "logprobs", "stop_reason"):
            assert getattr(result, attribute) == getattr(alone, attribute)
    assert {"stop", "length", "context"} <= {result.stop_reason for result in results}


def test_prompts_share_a_batch_and_a_free_sequence_is_filled_at_once(llama):
    context = new_context(llama, n_seq_max=3)
    passes = []
    decode = context.decode
    context.decode = lambda batch: passes.append([row.seq for row in batch.rows]) or decode(batch)
    samplers = [Sampler(llama, grammar=f'root ::= "{"a" * length}"') for length in (9, 1, 1, 1, 1)]
    generate_many(context, [[first, 9, 9] for first in range(5)], sampler=samplers)
    assert passes == [[0, 0, 1, 1, 2, 2], [1, 1, 2, 2]]


def test_a_beginning_that_prompts_share_is_evaluated_once(llama):
    context = new_context(llama)
    sizes = []
    decode = context.decode
    context.decode = lambda batch: sizes.append(len(batch)) or decode(batch)
    generate_many(context, [[5] * 20 + [last] * 31 for last in (6, 7, 6, 7)], 1)
    assert sizes == [20, 30, 30]


def test_many_prompts_are_checked_before_any_runs(llama):
    context = new_context(llama)
    with pytest.raises(ContextFullError, match="prompt 5 has 257 tokens"):
        generate_many(context, [PROMPT] * 5 + [[5] * 257], 1)
    with pytest.raises(InputError, match="put a single prompt in one"):
        generate_many(context, "text", 1)
    with pytest.raises(InputError, match="2 prompts and 1 samplers"):
        generate_many(context, ["a", "b"], 1, sampler=[Sampler(llama)])
    assert context.memory.tokens() == generate_many(context, [], 1) == []
