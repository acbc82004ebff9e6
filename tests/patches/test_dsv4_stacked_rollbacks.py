"""Rollbacks add up, as far as there are snapshots."""

from support.tracked import four_sequences


def test_one_and_then_two(tiny):
    tracked = four_sequences(tiny("deepseek4"))
    tracked.decode([0], 8)
    assert tracked.roll_back(0, 1) and tracked.roll_back(0, 2)
    assert not tracked.roll_back(0, 1)
    tracked.decode([0], 4)
    tracked.check(0)


def test_two_undo_a_decode_that_has_a_snapshot_for_each_token(tiny):
    for start in range(4):  # at each place in a block of compressed tokens
        tracked = four_sequences(tiny("deepseek4"))
        tracked.decode([0], 4 + start)
        assert tracked.roll_back(0, 1)
        tracked.decode([0], 3)
        assert tracked.roll_back(0, 1) and tracked.roll_back(0, 2)
        tracked.decode([0], 8)
        tracked.check(0)


def test_two_do_not_undo_a_shorter_decode(tiny):
    """The `replay` case of upstream's test-llama-context demands this refusal."""
    tracked = four_sequences(tiny("deepseek4"))
    tracked.decode([0], 2)
    assert tracked.roll_back(0, 1)
    assert not tracked.roll_back(0, 1)
    tracked.check(0)
