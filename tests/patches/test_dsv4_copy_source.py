"""A copy has its source's history, even if the source is emptied before the next decode."""

import pytest

from patchq_engine.raw import lib
from support.tracked import four_sequences


@pytest.fixture
def tracked(tiny):
    tracked = four_sequences(tiny("deepseek4"))
    tracked.decode(range(4), 9)
    tracked.copy(0, 1)
    return tracked


def test_removing_the_source(tracked):
    tracked.remove(0)
    tracked.decode(range(4), 6)
    tracked.check()


def test_copying_over_the_source(tracked):
    lib.llama_memory_seq_cp(lib.llama_get_memory(tracked.context.raw), 2, 0, -1, -1)
    tracked.tokens[0] = list(tracked.tokens[2])
    tracked.decode(range(4), 6)
    tracked.check()
