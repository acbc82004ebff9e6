"""Loading the state of an empty sequence empties the one that it is loaded into."""

import pytest

from support.tracked import Tracked


@pytest.mark.parametrize("kv_unified", [False, True])
@pytest.mark.parametrize("name", ["llama", "qwen35"])
def test_it_starts_afresh(request, name, kv_unified):
    tracked = Tracked(request.getfixturevalue(name), kv_unified=kv_unified)
    empty = tracked.save(0)
    tracked.decode(range(4), 5)
    tracked.load(empty, 1)
    tracked.decode([1], 2)
    tracked.check()
