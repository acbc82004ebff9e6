"""After an abort at any point, each sequence is right when it is resumed from the position that the memory reports."""

import itertools

import pytest

from patchq_engine import AbortedError, Batch
from patchq_engine.raw import ffi, lib
from support.device import cpu_only
from support.recurrent import Tracked

pytestmark = cpu_only


def aborted_at(tracked, point, seqs):
    """The engine asks the callback after each node of the graph."""
    calls = itertools.count()
    callback = ffi.callback("bool(void *)", lambda _: next(calls) >= point)
    lib.llama_set_abort_callback(tracked.context.raw, callback, ffi.NULL)
    try:
        tracked.decode(seqs, 3)
    except AbortedError:
        return True
    finally:
        lib.llama_set_abort_callback(tracked.context.raw, ffi.NULL, ffi.NULL)
    return False


@pytest.mark.parametrize("n_rs_seq", [0, 3])
@pytest.mark.parametrize(
    ("seqs", "emptied", "spared"),
    [([0], [], [1, 2, 3]), ([0, 2], [], [3]), ([0, 3], [1], [2])],
    ids=["one-sequence", "another-is-moved", "an-empty-cell-is-moved"],
)
def test_resuming_after_an_abort(qwen35, n_rs_seq, seqs, emptied, spared):
    for point in itertools.count():
        tracked = Tracked(qwen35, n_rs_seq=n_rs_seq, n_ubatch=16)
        memory = tracked.context.memory
        tracked.decode(range(4), 4)
        for seq in emptied:
            assert tracked.roll_back(seq, 4)
        if not aborted_at(tracked, point, seqs):
            break
        assert [memory.next_position(seq) for seq in spared] == [4] * len(spared)
        for seq, tokens in tracked.tokens.items():
            if rest := tokens[memory.next_position(seq) :]:
                tracked.context.decode(Batch.of(rest, seq=seq))
        tracked.check()
    assert point > 50
