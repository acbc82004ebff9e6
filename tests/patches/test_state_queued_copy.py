"""With a cache for each sequence a copy is only queued. A save or a load before the next decode must see it made."""

import pytest

from patchq_engine.raw import ffi, lib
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


def test_loading_over_the_target_in_c(llama):
    """`memory.load` first saves what it replaces, and that alone would make the copy."""
    tracked = four_sequences(llama, kv_unified=False)
    raw = tracked.context.raw
    data = ffi.new("uint8_t[]", lib.llama_state_seq_get_size(raw, 1))
    assert lib.llama_state_seq_get_data(raw, data, len(data), 1) == len(data)
    lib.llama_memory_seq_cp(lib.llama_get_memory(raw), 0, 1, -1, -1)
    assert lib.llama_state_seq_set_data(raw, data, len(data), 1) == len(data)
    tracked.check()


def save_all(tracked):
    data = ffi.new("uint8_t[]", lib.llama_state_get_size(tracked.context.raw))
    assert lib.llama_state_get_data(tracked.context.raw, data, len(data)) == len(data)
    return data, {seq: list(tokens) for seq, tokens in tracked.tokens.items()}


def load_all(tracked, saved):
    data, tracked.tokens = saved
    assert lib.llama_state_set_data(tracked.context.raw, data, len(data)) == len(data)


def test_saving_the_whole_context(llama):
    tracked, other = (four_sequences(llama, kv_unified=False) for _ in range(2))
    tracked.copy(0, 1)
    load_all(other, save_all(tracked))
    other.check()


def test_loading_the_whole_context(llama):
    tracked = four_sequences(llama, kv_unified=False)
    saved = save_all(tracked)
    tracked.copy(0, 1)
    load_all(tracked, saved)
    tracked.check()
