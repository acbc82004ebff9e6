"""A copy that is made after a rollback goes on from where that left the sequence."""

import pytest

from support.tracked import four_sequences


@pytest.mark.parametrize("extra", range(4))
def test_at_each_place_in_a_compressed_block(tiny, extra):
    tracked = four_sequences(tiny("deepseek4"))
    tracked.decode([0], 4 + extra)
    tracked.decode([0], 4)
    assert tracked.roll_back(0, 3)
    tracked.copy(0, 1)
    tracked.decode([0, 1], 4)
    tracked.check(1, 0)
