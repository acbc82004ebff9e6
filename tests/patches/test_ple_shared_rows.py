"""A model with n-gram embeddings refuses a row of two sequences, and nothing changes."""

import pytest

from patchq_engine import ContextFullError
from support.tracked import four_sequences


def test_it_is_refused(tiny):
    tracked = four_sequences(tiny("qwen4exp"))
    tracked.copy(0, 1)
    with pytest.raises(ContextFullError):
        tracked.decode_shared([0, 1], 2)
    del tracked.tokens[0][5:], tracked.tokens[1][5:]
    tracked.check()
