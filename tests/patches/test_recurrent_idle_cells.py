"""A sequence that sits out a decode can still be rolled back, although its cell was moved or copied meanwhile."""

import random

import pytest

from support.tracked import four_sequences


@pytest.mark.parametrize("count", [1, 2, 3])
def test_rollback_of_a_moved_sequence(qwen35, count):
    tracked = four_sequences(qwen35)
    tracked.decode([0, 2], 4)
    assert tracked.roll_back(1, count)
    tracked.check()


def test_the_graph_has_room_to_move_many_snapshots(qwen35):
    tracked = four_sequences(qwen35, n_rs_seq=200)
    tracked.decode([0, 2], 4)
    assert tracked.roll_back(1, 3)
    tracked.check()


def test_a_moved_sequence_does_not_gain_the_snapshots_of_another(qwen35):
    tracked = four_sequences(qwen35)
    tracked.decode([1], 1)  # which leaves it no snapshot
    tracked.decode([0, 2], 4)
    assert not tracked.roll_back(1, 1)
    tracked.check()


def test_rollback_twice_around_a_decode_of_others(qwen35):
    tracked = four_sequences(qwen35)
    assert tracked.roll_back(2, 1)
    tracked.decode([0, 3], 2)
    assert tracked.roll_back(2, 1)
    assert not tracked.roll_back(2, 2)
    tracked.check()


@pytest.mark.parametrize("seed", range(10))
def test_every_rollback_within_the_snapshots_is_granted_and_right(qwen35, seed):
    rng, tracked = random.Random(seed), four_sequences(qwen35)
    snapshots = dict.fromkeys(range(4), 3)
    for _ in range(40):
        seqs, count = rng.sample(range(4), rng.randint(1, 3)), rng.randint(1, 4)
        if rng.random() < 0.5:
            tracked.decode(seqs, count)
            snapshots |= dict.fromkeys(seqs, count - 1)
        elif count < len(tracked.tokens[seqs[0]]):
            granted = tracked.roll_back(seqs[0], count)
            assert granted == (count <= snapshots[seqs[0]])
            snapshots[seqs[0]] -= count * granted
    tracked.check()
