"""After an abort at any point, each sequence is right when it goes on from the position that the memory reports."""

import itertools

import pytest

from support.device import cpu_only
from support.tracked import Tracked

pytestmark = cpu_only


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
        if not tracked.aborted(point, tracked.decode, seqs, 3):
            break
        assert [memory.next_position(seq) for seq in spared] == [4] * len(spared)
        tracked.check()
    assert point > 50
