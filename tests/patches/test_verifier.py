"""The verifier keeps History, State and Progress. These tests must also catch each patch in tests/mutants/."""

import itertools
import random

import pytest

from patchq_engine import (
    AbortedError,
    Batch,
    ContextFullError,
    Counts,
    Greedy,
    HistoryError,
    InputError,
    LogitBias,
    Sampler,
    SamplerError,
    Verifier,
    generate,
)
from patchq_engine.raw import ffi, lib
from patchq_engine.verifier import lib as native
from support.device import cpu_only
from support.engine import assert_same, new_context
from support.speculation import MEMORIES, PROMPT, SAMPLERS, new_sampler, oracle, serial

COUNT = 30


@pytest.fixture(params=MEMORIES)
def context(request):
    name, n_rs_seq = MEMORIES[request.param]
    with new_context(request.getfixturevalue(name), n_rs_seq=n_rs_seq) as context:
        yield context


def assert_as_serial(context, name, drafter, windows):
    """The same tokens, and the same logits after them, which shows that the memory holds each token once."""
    tokens, logits = serial(context.model, name)
    sampler = new_sampler(context.model, name)
    result = generate(context, PROMPT, COUNT, sampler=sampler, drafter=drafter, windows=windows).finish()
    assert result.tokens == tokens[:COUNT]
    assert context.memory.next_position(0) == len(PROMPT) + COUNT - 1
    context.decode(result.tokens[-1:])
    assert_same(context.logits(0), logits[COUNT])
    return result.counts


@pytest.mark.parametrize("windows", [1, 2])
@pytest.mark.parametrize("name", SAMPLERS)
def test_any_draft_gives_the_serial_tokens(context, name, windows):
    expected, _ = serial(context.model, name)
    assert assert_as_serial(context, name, None, windows) == Counts(0, 0, 0)
    for length in (1, 2, 3, 7):
        right = assert_as_serial(context, name, oracle(expected, length), windows)
        assert right.drafted == right.accepted >= COUNT // 2 and right.replayed == 0
        wrong = assert_as_serial(context, name, oracle(expected, length, lambda _: True), windows)
        assert wrong.drafted >= COUNT - 1 and wrong.accepted == 0
        for position in range(length):
            assert_as_serial(context, name, oracle(expected, length, position.__eq__), windows)


@pytest.mark.parametrize("seed", range(12))
def test_random_drafts_windows_and_samplers(context, seed):
    rng = random.Random(seed)
    name, error_rate = rng.choice(list(SAMPLERS)), rng.choice([0.05, 0.2, 0.5])
    drafter = oracle(serial(context.model, name)[0], lambda: rng.randint(0, 6), lambda _: rng.random() < error_rate)
    assert_as_serial(context, name, drafter, windows=rng.randint(1, 3))


def new_verifier(context, name="everything", **options):
    return Verifier(context, PROMPT, name and new_sampler(context.model, name), **options)


def assert_goes_on_as_serial(verifier, name="everything"):
    tokens, logits = serial(verifier.context.model, name)
    done = len(verifier.history) - len(PROMPT)
    assert verifier.history == PROMPT + tokens[:done]
    window = verifier.submit(verifier.history[-1:] + tokens[done : done + 2])
    assert_same(verifier.logits(window), logits[done : done + 3])
    assert verifier.commit(window) == tokens[done : done + 3]


@pytest.mark.parametrize(("guesses", "replayed"), [(3, {"checkpoints": 2}), (5, {"checkpoints": 2, "snapshots": 2})])
def test_counts(context, request, guesses, replayed):
    tokens, _ = serial(context.model, "everything")
    verifier = new_verifier(context)
    assert verifier.commit(verifier.submit([PROMPT[-1], tokens[0], *[0] * (guesses - 1)])) == tokens[:2]
    assert verifier.counts == Counts(guesses, 1, replayed.get(request.node.callspec.params["context"], 0))
    assert_goes_on_as_serial(verifier)


def test_two_windows_of_one_token(context):
    tokens, _ = serial(context.model, "everything")
    verifier = new_verifier(context, windows=2)
    windows = [verifier.submit(PROMPT[-1:]), verifier.submit(tokens[:1])]
    assert [verifier.commit(window) for window in windows] == [tokens[:1], tokens[1:2]]
    assert_goes_on_as_serial(verifier)


@pytest.mark.parametrize("wrong", [0, 1, 2], ids=["first-guess", "second-guess", "start-of-the-next-window"])
def test_a_window_behind_a_wrong_guess_is_cancelled(context, wrong):
    tokens, _ = serial(context.model, "everything")
    guesses = [token + (index == wrong) for index, token in enumerate(tokens[:5])]
    verifier = new_verifier(context, windows=2)
    first, second = verifier.submit([PROMPT[-1], *guesses[:2]]), verifier.submit(guesses[2:])
    with pytest.raises(InputError, match="too many windows"):
        verifier.submit([5])
    with pytest.raises(InputError, match="not the oldest"):
        verifier.commit(second)
    assert verifier.commit(first) == tokens[: wrong + 1] and verifier.in_flight == []
    for window in (first, second):
        with pytest.raises(InputError, match="not the oldest"):
            verifier.commit(window)
    assert_goes_on_as_serial(verifier)


def test_a_limit_and_the_end_of_generation_stop_a_commit(context):
    tokens, _ = serial(context.model, "everything")
    verifier = new_verifier(context)
    assert verifier.commit(verifier.submit([PROMPT[-1], *tokens[:3]]), limit=2) == tokens[:2]
    assert_goes_on_as_serial(verifier)

    eos = context.model.vocab.eos
    verifier = Verifier(context, PROMPT, Sampler(context.model, LogitBias({eos: 100}), Greedy()), windows=2)
    first, _ = verifier.submit([PROMPT[-1], eos, eos]), verifier.submit([eos])
    assert verifier.commit(first) == [eos] and verifier.in_flight == []
    assert context.memory.next_position(0) == len(PROMPT)


def test_a_token_stays_decided_although_another_pass_would_pick_another(context):
    """In each window's own logits, the runner-up wins by 1/32. No replay can agree, and still every commit yields."""
    from patchq_engine import _verify

    verifier, decided = new_verifier(context, "greedy"), []
    for _ in range(10):
        window = verifier.submit([verifier.history[-1], 0, 0, 0, 0])
        row = verifier.logits(window)[0]
        runner_up = next(int(token) for token in row.argsort()[-2::-1] if token > 2)
        _verify.lib.llama_verifier_get_logits(verifier.raw, window.id)[runner_up] = float(row.max()) + 1 / 32
        decided.append(runner_up)
        assert verifier.commit(window) == [runner_up]
    assert verifier.history == PROMPT + decided
    with new_context(context.model) as fresh:
        fresh.decode(verifier.history)
        assert_same(verifier.logits(verifier.submit(decided[-1:])), fresh.logits())


@pytest.mark.parametrize("has_sampler", [False, True])
def test_a_stage_that_only_records_follows_the_one_that_samples(context, has_sampler):
    tokens, _ = serial(context.model, "greedy")
    context.set_layer_input(1)
    stage = new_verifier(context, has_sampler and "greedy", windows=2)
    with new_context(context.model) as other:
        other.set_layer_input(1)
        last, rng = new_verifier(other, "greedy", windows=2), random.Random(0)
        draft = oracle(tokens, lambda: rng.randint(1, 4), lambda _: rng.random() < 0.3)
        while len(last.history) < len(PROMPT) + 20:
            ahead = [token for window in last.in_flight for token in window.tokens]
            guesses = last.history[-1:] * (not ahead) + draft(last.history + ahead[1:], 9)
            stage.submit(guesses)
            last.submit(guesses)
            assert_same(context.layer_inputs(1), other.layer_inputs(1))
            if len(last.in_flight) == 2:
                stage.record(stage.in_flight[0], last.commit(last.in_flight[0]))
                assert (stage.history, stage.counts) == (last.history, last.counts)
    stage.rewind()
    if not has_sampler:
        stage.set_sampler(new_sampler(context.model, "greedy"))
    assert_goes_on_as_serial(stage, "greedy")


def test_recording_shows_the_sampler_each_token_once(context):
    tokens, _ = serial(context.model, "penalties")
    verifier = new_verifier(context, "penalties")
    for done in range(0, 12, 3):
        verifier.record(verifier.submit([verifier.history[-1], *tokens[done : done + 2], 0]), tokens[done : done + 3])
    for _ in range(6):
        assert_goes_on_as_serial(verifier, "penalties")


def state_of(verifier):
    return verifier.history, verifier.in_flight, verifier.counts, verifier.context.memory.save(0)


PATHS = {"commit": lambda verifier, window, _: verifier.commit(window), "record": Verifier.record}


@pytest.mark.parametrize("path", PATHS)
def test_a_sampler_that_is_ahead_of_the_history_is_an_error_that_changes_nothing(context, path):
    tokens, _ = serial(context.model, "penalties")
    verifier = new_verifier(context, "penalties")
    verifier.commit(verifier.submit([PROMPT[-1], *tokens[:5]]))
    verifier.rewind(2)
    window = verifier.submit(tokens[3:4])
    before = state_of(verifier)
    with pytest.raises(HistoryError, match="mismatch"):
        PATHS[path](verifier, window, tokens[4:5])
    assert state_of(verifier) == before
    verifier.set_sampler(new_sampler(context.model, "penalties"))
    PATHS[path](verifier, window, tokens[4:5])
    assert_goes_on_as_serial(verifier, "penalties")


@pytest.mark.parametrize("path", PATHS)
def test_underflow_is_an_error_that_changes_nothing(context, path):
    tokens, _ = serial(context.model, "greedy")
    verifier = new_verifier(context, "greedy" if path == "commit" else None)
    window = verifier.submit(PROMPT[-1:])
    before = state_of(verifier)
    with pytest.raises(HistoryError, match="underflow"):
        verifier.rewind(len(PROMPT))
    assert state_of(verifier) == before

    context.memory.truncate(0)
    before = state_of(verifier)
    with pytest.raises(HistoryError, match="underflow"):
        PATHS[path](verifier, window, tokens[:1])
    assert state_of(verifier) == before
    verifier.rewind()
    verifier.set_sampler(new_sampler(context.model, "greedy"))
    assert_goes_on_as_serial(verifier, "greedy")


def test_tokens_that_do_not_fit_the_window_or_the_grammar_change_nothing(context):
    tokens, _ = serial(context.model, "everything")
    verifier = new_verifier(context)
    with pytest.raises(InputError, match="must begin with the last token"):
        verifier.submit([PROMPT[-1] + 1])
    window = verifier.submit([PROMPT[-1], tokens[0]])
    before = state_of(verifier)
    for wrong, error in (
        ([], InputError),
        ([9, 9], InputError),
        (tokens[:3], InputError),
        ([tokens[0], 2], SamplerError),
    ):
        with pytest.raises(error):
            verifier.record(window, wrong)
    assert state_of(verifier) == before
    assert verifier.commit(window) == tokens[:2]


def test_a_grammar_that_leaves_no_token_half_way_through_a_window_changes_nothing(context):
    letter, model = 3 + ord("a"), context.model
    verifier = Verifier(
        context, PROMPT, Sampler(model, LogitBias({2: float("-inf")}), Greedy(), grammar='root ::= "a"')
    )
    window = verifier.submit([PROMPT[-1], letter])
    before = state_of(verifier)
    with pytest.raises(SamplerError):
        verifier.commit(window)
    assert state_of(verifier) == before
    assert verifier.commit(window, limit=1) == [letter]


def test_a_window_that_does_not_fit_changes_nothing(context):
    tokens, _ = serial(context.model, "everything")
    verifier = new_verifier(context, windows=2)
    window = verifier.submit([PROMPT[-1], tokens[0]])
    with pytest.raises(ContextFullError):
        verifier.submit([5] * context.n_ctx_seq)
    assert verifier.commit(window) == tokens[:2]
    assert_goes_on_as_serial(verifier)


@cpu_only
def test_an_aborted_window_changes_nothing(context):
    tokens, _ = serial(context.model, "everything")
    verifier = new_verifier(context, windows=2)
    window = verifier.submit([PROMPT[-1], tokens[0]])
    calls = itertools.count()
    callback = ffi.callback("bool(void *)", lambda _: next(calls) == 30)
    lib.llama_set_abort_callback(context.raw, callback, ffi.NULL)
    with pytest.raises(AbortedError):
        verifier.submit(tokens[1:4])
    assert verifier.commit(window) == tokens[:2]
    assert_goes_on_as_serial(verifier)


@pytest.mark.parametrize("kv_unified", [False, True])
def test_other_sequences_may_decode_between_submit_and_commit(qwen35, kv_unified):
    tokens, _ = serial(qwen35, "everything")
    with new_context(qwen35, n_rs_seq=3, kv_unified=kv_unified) as context:
        context.decode(Batch.of([5], seq=0))
        verifier = new_verifier(context, seq=1)
        window = verifier.submit([PROMPT[-1], tokens[0], 0, 0])
        context.decode(Batch(Batch.of([6, 7, 8], seq=0).rows + Batch.of([6, 7, 8], seq=2).rows))
        assert verifier.commit(window) == tokens[:2] and verifier.counts.replayed == 0
        assert_goes_on_as_serial(verifier)


def assert_next_row_is_fresh(verifier):
    with new_context(verifier.context.model) as fresh:
        fresh.decode(verifier.history)
        assert_same(verifier.logits(verifier.submit(verifier.history[-1:])), fresh.logits())


LONG = [3 + 7 * number % 256 for number in range(400)]


@pytest.mark.parametrize("way", ["wrong guesses", "n_past", "rewind"])
def test_a_sliding_window_that_has_moved_on(tiny, way):
    """Its cache has 256 cells, and each way goes back to a position whose window they no longer hold."""
    model = tiny("gemma3")
    context = new_context(model, n_seq_max=1, n_ubatch=32, swa_full=False)
    verifier = Verifier(context, LONG[:20] if way == "wrong guesses" else LONG, Sampler(model), windows=2)
    first = verifier.submit(verifier.history[-1:] + [5] * 150)
    verifier.submit([5] * 150)
    verifier.commit(first)
    if way == "n_past":
        verifier = Verifier(context, LONG[:100], Sampler(model), n_past=99)
    if way == "rewind":
        verifier.rewind(300)
    assert_next_row_is_fresh(verifier)


def test_a_neighbour_takes_the_cells_behind_a_hybrid_models_window(tiny):
    model = tiny("lfm3")
    context = new_context(model, n_seq_max=2, n_ubatch=32, n_rs_seq=3, kv_unified=True, swa_full=False)
    verifier = Verifier(context, LONG[:20], Sampler(model))
    window = verifier.submit([LONG[19], 5, 5, 5])
    context.decode(Batch.of(LONG, seq=1))
    assert len(verifier.commit(window)) < 4
    assert_next_row_is_fresh(verifier)


def test_a_sampler_that_cannot_be_cloned_is_refused(llama):
    verifier = Verifier(new_context(llama), PROMPT)
    interface, state = ffi.new("struct llama_sampler_i *"), ffi.new("int *")
    with ffi.gc(
        lib.llama_sampler_chain_init(lib.llama_sampler_chain_default_params()), lib.llama_sampler_free
    ) as chain:
        lib.llama_sampler_chain_add(chain, lib.llama_sampler_init(interface, state))
        with pytest.raises(InputError, match="cannot be cloned"):
            verifier._call(native.llama_verifier_set_sampler, chain, ffi.NULL)
