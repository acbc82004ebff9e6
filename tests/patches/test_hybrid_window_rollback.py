"""A hybrid model with a sliding window rolls back rightly, though another sequence has gone round the shared cache."""

import pytest

from support.tracked import Tracked


@pytest.mark.parametrize("count", [1, 3])
def test_after_another_sequence_took_the_free_cells(tiny, count):
    tracked = Tracked(tiny("lfm3"), n_ubatch=16, swa_full=False)
    tracked.decode([0], 20)
    tracked.decode([0], 4)
    tracked.decode([1], 400)
    assert tracked.roll_back(0, count)
    tracked.check(0, 1)
