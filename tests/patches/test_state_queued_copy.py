"""With a cache for each sequence a copy is only queued. A save or a load before the next decode must see it made."""

import pytest

from support.tracked import four_sequences


@pytest.fixture(params=["llama", "qwen35", "deepseek4"])
def tracked(request, tiny):
    model = tiny("deepseek4") if request.param == "deepseek4" else request.getfixturevalue(request.param)
    return four_sequences(model, kv_unified=False)


def test_saving_the_copy(tracked):
    tracked.copy(0, 1)
    tracked.load(tracked.save(1), 2)
    tracked.check()


@pytest.mark.parametrize("seq", [0, 1], ids=["source", "target"])
def test_loading_over_either(tracked, seq):
    saved = tracked.save(3)
    tracked.copy(0, 1)
    tracked.load(saved, seq)
    tracked.check()
