"""Sequences that do not start at the first cell keep their states, and leave the others' alone."""

from support.tracked import Tracked


def test_the_middle_two_of_four(tiny):
    tracked = Tracked(tiny("plamo2"))
    tracked.decode(range(4), 1)
    tracked.decode([1, 2], 1)
    tracked.check()
