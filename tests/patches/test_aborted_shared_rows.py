"""An aborted row is removed from each of its sequences."""

from support.device import cpu_only
from support.tracked import four_sequences

pytestmark = cpu_only


def test_both_sequences_go_back(llama):
    tracked = four_sequences(llama)
    tracked.copy(0, 1)
    assert tracked.aborted(5, tracked.decode_shared, [0, 1], 3)
    assert [len(tokens) for tokens in tracked.tokens.values()] == [5] * 4
    tracked.check()
