"""A rollback that no decode has carried out yet stays with the state that it is for."""

import pytest

from patchq_engine.raw import lib
from support.tracked import four_sequences


@pytest.mark.parametrize("order", [(1, 0), (0, 1)], ids=["copy-first", "source-first"])
def test_copy_after_rollback(qwen35, order):
    tracked = four_sequences(qwen35)
    assert tracked.roll_back(0, 2)
    tracked.copy(0, 1)
    tracked.check(*order)


def test_copy_onto_a_sequence_with_a_pending_rollback(qwen35):
    tracked = four_sequences(qwen35)
    assert tracked.roll_back(1, 2)
    # Memory.copy empties the target first. The attention cache needs that, and the recurrent one does not.
    lib.llama_memory_seq_keep(lib.llama_get_memory(tracked.context.raw), 0)
    lib.llama_memory_seq_cp(lib.llama_get_memory(tracked.context.raw), 0, 1, -1, -1)
    tracked.tokens[1] = list(tracked.tokens[0])
    tracked.check(1, 0)


def test_a_new_sequence_does_not_inherit_a_rollback(qwen35):
    tracked = four_sequences(qwen35)
    assert tracked.roll_back(1, 2)
    lib.llama_memory_seq_keep(lib.llama_get_memory(tracked.context.raw), 0)
    tracked.tokens[1] = []
    tracked.check(1, 0)


@pytest.mark.parametrize("seqs", [(0, 1), (1, 0)])
def test_rows_of_both_copies_carry_out_the_rollback_of_each(qwen35, seqs):
    tracked = four_sequences(qwen35)
    assert tracked.roll_back(0, 2)
    tracked.copy(0, 1)
    tracked.decode_shared(seqs, 3)
    tracked.check(1, 0)
