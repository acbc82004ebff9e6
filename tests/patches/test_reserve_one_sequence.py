"""Kimi Linear takes a number of sequences that does not divide the micro-batch."""

from support.tracked import Tracked


def test_three_sequences(tiny):
    tracked = Tracked(tiny("kimi-linear"), n_seq_max=3, n_ubatch=32, kv_unified=False)
    tracked.decode(range(3), 4)
    tracked.check()
