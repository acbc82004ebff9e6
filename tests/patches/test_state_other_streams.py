"""A saved sequence loads into a context with another `n_seq_max` or `kv_unified`."""

import pytest

from support.tracked import Tracked, four_sequences


@pytest.mark.parametrize(("n_seq_max", "kv_unified"), [(1, False), (6, False), (2, True)])
@pytest.mark.parametrize("name", ["llama", "gemma3", "qwen4exp", "deepseek4"])
def test_there_and_back(request, tiny, name, n_seq_max, kv_unified):
    model = request.getfixturevalue(name) if name == "llama" else tiny(name)
    home, other = four_sequences(model, kv_unified=False), Tracked(model, n_seq_max=n_seq_max, kv_unified=kv_unified)
    other.load(home.save(3), n_seq_max - 1)
    other.check(n_seq_max - 1)
    home.load(other.save(n_seq_max - 1), 1)
    home.check(1, 3)
