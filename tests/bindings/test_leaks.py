"""A verifier that lives long holds no more memory than a young one. scripts/checks/sanitize runs the long form."""

import ctypes
import gc
import random
import sys

import pytest

from patchq_engine import Verifier
from support.engine import new_context
from support.speculation import MEMORIES, PROMPT, new_sampler, oracle, serial

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it asks glibc")


class Mallinfo(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_size_t) for name in ("a", "b", "c", "d", "hblkhd", "e", "f", "uordblks", "g", "h"))


PROCESS = ctypes.CDLL(None)


def in_use():
    """Bytes from malloc, which AddressSanitizer replaces, and Python's own blocks."""
    gc.collect()
    if counter := getattr(PROCESS, "__sanitizer_get_current_allocated_bytes", None):
        counter.restype = ctypes.c_size_t
        return counter(), sys.getallocatedblocks()
    PROCESS.mallinfo2.restype = Mallinfo
    info = PROCESS.mallinfo2()
    return info.uordblks + info.hblkhd, sys.getallocatedblocks()


def run_windows(verifier, count):
    """Right and wrong guesses, two windows in flight, and a rewind to the prompt every 30 tokens or so."""
    model, rng = verifier.context.model, random.Random(0)
    draft = oracle(serial(model, "everything")[0], lambda: rng.randint(1, 4), lambda _: rng.random() < 0.2)
    for _ in range(count):
        ahead = [token for window in verifier.in_flight for token in window.tokens]
        verifier.submit(verifier.history[-1:] * (not ahead) + draft(verifier.history + ahead[1:], 4))
        if len(verifier.in_flight) == 2:
            verifier.commit(verifier.in_flight[0])
        if (done := len(verifier.history) - len(PROMPT)) > 28:
            verifier.rewind(done)
            verifier.set_sampler(new_sampler(model, "everything"))
    verifier.rewind(len(verifier.history) - len(PROMPT))
    verifier.set_sampler(new_sampler(model, "everything"))


def test_the_measure_sees_an_allocation():
    before, held = in_use(), [bytes(1000) for _ in range(1000)]
    assert in_use()[0] - before[0] > 900 * len(held)


@pytest.mark.parametrize("count", [500, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("memory", MEMORIES)
def test_windows_leak_nothing(request, memory, count):
    name, n_rs_seq = MEMORIES[memory]
    with new_context(request.getfixturevalue(name), n_rs_seq=n_rs_seq) as context:
        verifier = Verifier(context, PROMPT, new_sampler(context.model, "everything"), windows=2)
        run_windows(verifier, 500)  # buffers grow to their working size
        before = in_use()
        run_windows(verifier, count)
        grown, blocks = (after - earlier for after, earlier in zip(in_use(), before, strict=True))
        assert verifier.counts.drafted > count
    print(f"{memory}: {grown} bytes and {blocks} Python blocks more after {count} windows")
    assert grown < 8000 and blocks < 100
