"""Keeping one sequence removes the others, also where each has a cache of its own."""

import pytest

from support.tracked import four_sequences


@pytest.mark.parametrize("name", ["llama", "qwen35"])
def test_the_others_start_afresh(request, name):
    tracked = four_sequences(request.getfixturevalue(name), kv_unified=False)
    tracked.keep(2)
    tracked.decode(range(4), 3)
    tracked.check()
