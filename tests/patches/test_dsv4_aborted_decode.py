"""After an abort at any point, each sequence is right when it goes on from the position that the memory reports."""

import itertools

from support.device import cpu_only
from support.tracked import four_sequences

pytestmark = cpu_only


def test_with_a_rollback_pending_in_a_later_micro_batch(tiny):
    for point in itertools.count(0, 37):
        tracked = four_sequences(tiny("deepseek4"), n_ubatch=16)
        tracked.decode([0, 2], 8)
        assert tracked.roll_back(2, 3)
        if not tracked.aborted(point, tracked.decode, [0, 2], 2):  # they are not neighbours, so they take turns
            break
        assert len(tracked.tokens[1]) == 5 and (tracked.tokens[0] or tracked.tokens[2])
        tracked.decode([0, 2], 4)
        tracked.check(0, 2)
    assert point > 100
