"""A state names the weights, adapters and RoPE that it was computed with, and loads only where they are the same."""

import re
import shutil
import struct
import sys
import zlib
from pathlib import Path

import gguf
import numpy as np
import pytest

from patchq_engine import Adapter, InputError, Model, Rope
from patchq_engine.raw import ffi, lib
from support import tiny_models
from support.device import DEVICE
from support.engine import assert_same, new_context

TOKENS = list(range(10, 30))


def filled(model, **options):
    context = new_context(model, **options)
    context.decode(TOKENS)
    return context


def assert_goes_on_alike(source, target, state=None):
    target.memory.load(state or source.memory.save())
    for context in (source, target):
        context.decode([5])
    assert_same(target.logits(), source.logits())


def assert_refused(source, target, what):
    held = target.memory.tokens()
    with pytest.raises(InputError, match=f"saved with '{what}: .*', and this context has '{what}: "):
        target.memory.load(source.memory.save())
    assert target.memory.tokens() == held


def with_one_weight_changed(model, path, name):
    reader = gguf.GGUFReader(shutil.copy(model.path, path), "r+")
    values = next(tensor for tensor in reader.tensors if tensor.name == name).data.reshape(-1)
    values[len(values) // 3] += 0.01
    reader.data.flush()
    return Model(path, device=DEVICE)


@pytest.mark.parametrize("name", ["token_embd.weight", "blk.0.attn_norm.weight", "blk.1.ffn_up.weight"])
@pytest.mark.parametrize("kind", ["llama", "qwen35"])
def test_other_weights(request, tmp_path, kind, name):
    model = request.getfixturevalue(kind)
    assert_refused(filled(with_one_weight_changed(model, tmp_path / "m.gguf", name)), filled(model), "weights")


def test_other_hyperparameters(llama, tmp_path):
    other = Model(tiny_models.write_llama(tmp_path / "m.gguf", **{"attention.scale": 0.5}), device=DEVICE)
    assert_refused(filled(other), filled(llama), "weights")


def test_the_same_weights_in_another_file(llama, tmp_path):
    other = Model(tiny_models.write_llama(tmp_path / "m.gguf", chat_template="{{ 1 }}"), device=DEVICE, mmap=False)
    assert_goes_on_alike(filled(llama), new_context(other, n_ctx=2048, n_ubatch=16, rope=Rope("linear", 1)))


def test_adapters(llama, tmp_path):
    one, two = (tiny_models.write_lora(tmp_path / f"{seed}.gguf", seed)[0] for seed in (1, 2))

    def adapted(*pairs):
        return filled(llama, adapters={Adapter(llama, path): scale for path, scale in pairs})

    for others in ([], [(one, 1)], [(one, 1), (two, 0.6)], [(one, 1), (one, 0.5)], [(two, 0.5), (one, 1)]):
        assert_refused(adapted((one, 1), (two, 0.5)), adapted(*others), "adapters")
    assert_goes_on_alike(adapted((one, 1)), adapted((one, 1), (two, 0)))


def test_a_control_vector(llama):
    steered = new_context(llama)
    assert lib.llama_set_adapter_cvec(steered.raw, [0.1] * llama.n_embd, llama.n_embd, llama.n_embd, 1, 1) == 0
    steered.decode(TOKENS)
    assert_refused(steered, filled(llama), "control vector")


@pytest.mark.parametrize("rope", [None, Rope("linear", 2), Rope("yarn", 4), Rope("linear", 4, base=500)], ids=repr)
def test_other_rope(llama, rope):
    assert_refused(filled(llama, rope=Rope("linear", 4)), filled(llama, rope=rope), "RoPE")


def test_the_factors_of_long_rope(tmp_path):
    model = Model(tiny_models.write_long_rope(tmp_path / "m.gguf"), device=DEVICE)
    assert_refused(filled(model, n_ctx=1024), filled(model, n_ctx=2048), "RoPE factors")
    assert_goes_on_alike(filled(model, n_ctx=2048), filled(model, n_ctx=4096))


def test_files_and_whole_contexts_in_c(llama, tmp_path):
    source, path, count = filled(llama), bytes(tmp_path / "state"), ffi.new("size_t *")
    tokens = ffi.new("llama_token[]", 1)
    for target, fits in [(new_context(llama), True), (new_context(llama, rope=Rope("linear", 2)), False)]:
        assert lib.llama_state_seq_save_file(source.raw, path, 0, tokens, 1)
        assert bool(lib.llama_state_seq_load_file(target.raw, path, 0, tokens, 1, count)) == fits
        assert lib.llama_state_save_file(source.raw, path, tokens, 1)
        assert lib.llama_state_load_file(target.raw, path, tokens, 1, count) == fits
        assert target.memory.next_position() == (len(TOKENS) if fits else 0)


@pytest.mark.parametrize("kind", ["llama", "qwen35"])
def test_a_state_from_before_origins_still_loads(request, kind):
    source = filled(request.getfixturevalue(kind))
    start, _, rest = source.memory.save()[8:].partition(b"orgn")
    old = start + rest[4 + struct.unpack_from("<I", rest)[0] :]
    assert_goes_on_alike(source, new_context(source.model), b"PQS2" + struct.pack("<I", zlib.crc32(old)) + old)


def test_the_origin_is_written_as_it_always_was(llama, tmp_path):
    """If it changed, the states that users have saved would be refused."""
    adapter = Adapter(llama, tiny_models.write_lora(tmp_path / "lora.gguf")[0])
    state = filled(llama, adapters={adapter: 0.5}, rope=Rope("yarn", 2)).memory.save()
    assert re.search(rb"layout: .*factors: \w+", state, re.DOTALL)[0].decode().splitlines() == [
        "layout: 4",
        "weights: 7daf1ef5aa6b8a83",
        "adapters: c78187670d9a59a1 * 0.5",
        "control vector: 0000000000000000",
        "RoPE: base 10000, scale 0.5, YaRN 1 from 512, betas 32 1, attention 1",
        "RoPE factors: none",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, for /proc")
def test_the_whole_model_is_not_read(llama, tmp_path):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    def add_zeros(writer, name, shape):
        writer.add_tensor(name, np.zeros(shape[::-1], np.float16 if len(shape) == 2 else np.float32))
        return True

    width = 2**17
    shapes = {tensor.name: tuple(map(int, tensor.shape)) for tensor in gguf.GGUFReader(llama.path).tensors}
    shapes = {
        name: tuple(width if size == tiny_models.FF else size for size in shape) for name, shape in shapes.items()
    }
    path = tiny_models.write(tmp_path / "big.gguf", "llama", {"feed_forward_length": width}, shapes, add_own=add_zeros)
    before = bytes_read()
    context = new_context(Model(path, device="CPU", mmap=True), n_ubatch=8)
    context.memory.load(context.memory.save())
    assert bytes_read() - before < path.stat().st_size / 4
