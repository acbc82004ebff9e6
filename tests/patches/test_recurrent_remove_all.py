"""A negative sequence id matches every sequence, as llama.h says."""

from support.tracked import four_sequences


def test_removing_everything(qwen35):
    tracked = four_sequences(qwen35)
    assert tracked.roll_back(1, 2)
    assert not tracked.context.memory.truncate(None, 2)  # a recurrent state has no part to remove
    assert tracked.context.memory.truncate(None)
    tracked.tokens = {seq: [] for seq in tracked.tokens}
    tracked.decode([2, 1], 3)
    tracked.check()
