"""Rows that belong to two sequences are right for each, whichever is named first."""

import pytest

from support.tracked import four_sequences


@pytest.mark.parametrize("seqs", [(0, 1), (1, 0)])
def test_two_copies_go_on_together(tiny, seqs):
    tracked = four_sequences(tiny("minimax-01"))
    tracked.copy(0, 1)
    tracked.decode_shared(seqs, 6)
    tracked.check()
