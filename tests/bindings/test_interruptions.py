"""Ctrl-C wherever it lands, and `stop()` from anywhere."""

import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from patchq_engine import (
    ClosedError,
    Greedy,
    NgramDrafter,
    Verifier,
    _log,
    generate,
    generate_many,
    generate_together,
    score,
)
from support.engine import new_context
from support.speculation import PROMPT, new_sampler, oracle, serial


def greedy(context, count=4, **options):
    return generate(context, PROMPT, count, sampler=new_sampler(context.model, "greedy"), **options)


def interruptions(prepare, work):
    """Run `work(prepare())` again and again, and each time raise KeyboardInterrupt at a place that has not had one.

    Python runs a signal's handler as a function begins or resumes, and after a call into C. A profiler sees those.
    Each round yields what was prepared, while the traceback is alive, as in an `except` block or a notebook.
    """
    places = set()

    def profile(frame, event, _argument):
        place = event, frame.f_code, frame.f_lasti, frame.f_back.f_code, frame.f_back.f_lasti
        if event in ("call", "c_return") and place not in places and not is_in_finalizer(frame):
            places.add(place)
            raise KeyboardInterrupt

    def is_in_finalizer(frame):
        """What a weak reference's callback or a dropped generator raises, Python prints and forgets."""
        is_one = "weakref" in frame.f_code.co_filename or frame.f_code.co_name == "<genexpr>"
        return is_one or (frame.f_back and is_in_finalizer(frame.f_back))

    while True:
        prepared, n_before = prepare(), len(places)
        try:
            sys.setprofile(profile)
            work(prepared)
            sys.setprofile(None)
        except KeyboardInterrupt:
            yield prepared
        else:
            assert len(places) == n_before > 100, "one was swallowed, or hardly any was raised"
            return


def assert_free(context, thread):
    """Another thread can take the locks, and this one has nothing left over."""
    thread.submit(lambda: (context.model.raw, context.exact)).result(30)
    assert _log._state.errors is None and _log._state.raised is None


def test_the_context_and_the_drafter_are_usable_wherever_ctrl_c_lands(qwen35):
    context, drafter = new_context(qwen35), NgramDrafter()
    sampler = new_sampler(qwen35, "greedy")
    fresh = generate(new_context(qwen35), PROMPT, 2, sampler=sampler, logprobs=1).finish()

    def work(_):
        generate(context, PROMPT, 3, sampler=sampler, drafter=drafter, windows=2).finish()
        generate_many(context, [PROMPT[:5], PROMPT[2:6]], 1, sampler=sampler)
        score(context, PROMPT[:3], [[5, 6], [7, 8]])
        context.attach_sampler(3, Greedy())
        context.detach_sampler(3)

    with ThreadPoolExecutor(1) as thread:
        for _ in interruptions(lambda: None, work):
            assert_free(context, thread)
            result = generate(context, PROMPT, 2, sampler=sampler, drafter=drafter, logprobs=1).finish()
            assert result.tokens == fresh.tokens
            assert result.logprobs == fresh.logprobs or not context.exact


def test_an_interrupted_generation_goes_on_rightly_or_says_that_it_is_closed(llama):
    context, sampler = new_context(llama), new_sampler(llama, "grammar")

    def start():
        return generate(context, PROMPT, 3, sampler=sampler, logprobs=0)

    whole, n_resumed = start().finish(), 0
    for result in interruptions(start, list):
        with suppress(ClosedError):
            result.finish()
            assert (result.tokens, result.text, result.logprobs) == (whole.tokens, whole.text, whole.logprobs)
            assert result.stop_reason == "length"
            n_resumed += 1
    assert n_resumed


def test_an_interrupted_verifier_goes_on_from_its_history(llama):
    context, sampler, expected = new_context(llama), new_sampler(llama, "greedy"), serial(llama, "greedy")[0]

    def step(verifier):
        if not verifier.in_flight:
            verifier.submit([*verifier.history[-1:], 5])
        verifier.commit(verifier.in_flight[0])

    for verifier in interruptions(lambda: Verifier(context, PROMPT, sampler), step):
        while len(verifier.history) < len(PROMPT) + 2:
            step(verifier)
        assert verifier.history == PROMPT + expected[:2]


def test_ctrl_c_gets_through_in_the_middle_of_a_long_prompt(llama):
    """A signal's handler can run only in the engine's callbacks, as the whole prompt is one call."""
    prompt = [5] * 16000
    with new_context(llama, n_ctx=16384, n_seq_max=1, n_batch=16384, n_ubatch=64) as context:
        result, reached = generate(context, prompt, 1), []

        def interrupt(_number, frame):
            reached.append(frame.f_code.co_name)
            raise KeyboardInterrupt

        previous = signal.signal(signal.SIGVTALRM, interrupt)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
        try:
            with pytest.raises(KeyboardInterrupt):
                result.finish()
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, previous)
        assert reached in (["_run_signal_handlers"], ["_on_log"]) and result.tokens == []
        assert greedy(context).finish().tokens == serial(llama, "greedy")[0][:4]


@pytest.mark.parametrize("windows", [1, 2])
@pytest.mark.parametrize("stopper", ["another thread", "the drafter"])
def test_stop_while_the_model_runs_ends_only_that_generation(llama, stopper, windows):
    context, expected = new_context(llama), serial(llama, "greedy")[0]
    seen = []

    def stop():
        first.stop()
        seen.append((first.stop_reason, list(first.tokens), first.text))

    def drafter(tokens, limit):
        if len(first.tokens) >= 5 and not seen:
            if stopper == "the drafter":
                stop()
            else:
                with context._handle.use():  # as during a decode
                    thread = threading.Thread(target=stop)
                    thread.start()
                    thread.join()
        return oracle(expected, 2)(tokens, limit)

    first, second = greedy(context, 30, drafter=drafter, windows=windows), greedy(context, 30, seq=1)
    list(generate_together([first, second]))
    assert seen == [("early", first.tokens, first.text)] and first.stop_reason == "early"
    assert first.tokens == expected[: len(first.tokens)] and second.tokens == expected[:30]
    assert context.memory.tokens()[: len(PROMPT) + 4] == PROMPT + expected[:4]
