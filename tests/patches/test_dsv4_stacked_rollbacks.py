"""Rollbacks add up, as far as there are snapshots."""

from support.tracked import four_sequences


def test_one_and_then_two(tiny):
    tracked = four_sequences(tiny("deepseek4"))
    tracked.decode([0], 8)
    assert tracked.roll_back(0, 1) and tracked.roll_back(0, 2)
    assert not tracked.roll_back(0, 1)
    tracked.decode([0], 4)
    tracked.check(0)
