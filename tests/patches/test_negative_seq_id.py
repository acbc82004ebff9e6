"""llama.h says that any negative id matches every sequence, not only -1."""

import pytest

from support.tracked import four_sequences


@pytest.mark.parametrize("name", ["llama", "qwen35"])
def test_removing_with_minus_two(request, name):
    tracked = four_sequences(request.getfixturevalue(name))
    tracked.remove(-2)
    tracked.decode([2, 1], 3)
    tracked.check()
