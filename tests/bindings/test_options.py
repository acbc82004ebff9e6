"""Options of a model and a context, each against a model file that has the same built in."""

import logging
import re
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path

import gguf
import numpy as np
import pytest

from patchq_engine import Adapter, InputError, Model, ModelError, Rope
from support import tiny_models
from support.device import DEVICE
from support.engine import assert_same, new_context

TOKENS = list(range(10, 40))


def logits(model, **options):
    with new_context(model, **options) as context:
        context.decode(TOKENS)
        return context.logits()


def assert_changed_to(found, expected, plain):
    assert_same(found, expected)
    assert np.abs(found - plain).max() > 0.2


@pytest.mark.parametrize("scale", [1, -0.5])
def test_an_adapter_is_the_same_as_its_merged_weights(llama, tmp_path, scale):
    path, delta = tiny_models.write_lora(tmp_path / "lora.gguf")
    reader = gguf.GGUFReader(shutil.copy(llama.path, tmp_path / "merged.gguf"), "r+")
    next(tensor for tensor in reader.tensors if tensor.name == "blk.0.ffn_down.weight").data[...] += scale * delta
    reader.data.flush()
    merged = Model(tmp_path / "merged.gguf", device=DEVICE)
    assert_changed_to(logits(llama, adapters={Adapter(llama, path): scale}), logits(merged), logits(llama))


def test_an_adapter_that_does_not_fit(llama, qwen35, tmp_path):
    path, _ = tiny_models.write_lora(tmp_path / "lora.gguf")
    with pytest.raises(ModelError, match="arch mismatch"):
        Adapter(qwen35, path)
    with pytest.raises(ModelError, match="as an adapter"):
        Adapter(llama, llama.path)
    with pytest.raises(InputError, match="another model"):
        new_context(qwen35, adapters={Adapter(llama, path): 1})


@pytest.mark.parametrize(
    ("architecture", "name", "is_applied"),
    [
        ("kimi-linear", "blk.0.ffn_down", True),
        ("kimi-linear", "blk.1.attn_q", False),
        ("rwkv7", "blk.0.time_mix_g1", False),
        ("gpt2", "position_embd", False),
        ("bert", "blk.0.ffn_up", True),
        ("cogvlm", "blk.0.vis_up", True),
        ("dflash", "fc", True),
        ("t5", "enc.blk.0.attn_q", True),
        ("t5", "dec.blk.0.cross_attn_k", True),
        ("t5", "enc.blk.0.attn_rel_b", False),
    ],
)
def test_an_adapter_that_the_graph_would_ignore_is_refused(tiny, tmp_path, architecture, name, is_applied):
    model = tiny(architecture)
    weight = next(each for each in gguf.GGUFReader(model.path).tensors if each.name == f"{name}.weight")
    path, _ = tiny_models.write_lora(tmp_path / "lora.gguf", 3, architecture, weight.name, weight.shape)
    with nullcontext() if is_applied else pytest.raises(InputError, match=f"would ignore .* {weight.name};"):
        Adapter(model, path)


def write_adapter(path, shapes):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    for name, shape in shapes.items():
        writer.add_tensor(name, np.full(shape, 0.3, np.float32))
    tiny_models._finish(writer)
    return path


def test_an_adapter_of_the_embeddings_needs_a_head_of_its_own(llama, tmp_path):
    shapes = {"token_embd.weight.lora_a": (llama.n_vocab, 4), "token_embd.weight.lora_b": (llama.n_embd, 4)}
    path = write_adapter(tmp_path / "lora.gguf", shapes)
    assert np.abs(logits(llama, adapters={Adapter(llama, path): 1}) - logits(llama)).max() > 0.2
    weights = {each.name: tuple(map(int, each.shape)) for each in gguf.GGUFReader(llama.path).tensors}
    del weights["output.weight"]
    tied = Model(tiny_models.write(tmp_path / "tied.gguf", "llama", {"block_count": 2}, weights), device=DEVICE)
    with pytest.raises(InputError, match=r"token_embd\.weight where the output head is tied"):
        Adapter(tied, path)
    assert np.isfinite(logits(tied)).all()


def test_an_adapter_with_a_norm_is_refused(llama, tmp_path):
    with pytest.raises(InputError, match=r"would ignore .* output_norm\.weight"):
        Adapter(llama, write_adapter(tmp_path / "lora.gguf", {"output_norm.weight": (llama.n_embd,)}))


def test_an_activated_adapter_is_refused(llama, tmp_path):
    with pytest.raises(InputError, match="activated LoRA"):
        Adapter(llama, tiny_models.write_lora(tmp_path / "lora.gguf", invocation=[5, 6])[0])


@pytest.mark.parametrize(
    ("rope", "keys"),
    [
        (Rope(base=50), {"rope.freq_base": 50.0}),
        (Rope("linear", 4), {"rope.scaling.type": "linear", "rope.scaling.factor": 4.0}),
        (Rope("yarn", 4), {"rope.scaling.type": "yarn", "rope.scaling.factor": 4.0}),
    ],
)
def test_rope(tmp_path, rope, keys):
    plain = Model(tiny_models.write_llama(tmp_path / "plain.gguf"), device=DEVICE)
    scaled = Model(tiny_models.write_llama(tmp_path / "scaled.gguf", **keys), device=DEVICE)
    assert_changed_to(logits(plain, rope=rope), logits(scaled), logits(plain))


def test_a_rope_factor_needs_a_kind_of_scaling(llama):
    with pytest.raises(InputError, match="'linear' or 'yarn'"):
        new_context(llama, rope=Rope(factor=2))


def test_a_short_window_cache_is_smaller_and_gives_the_same(tiny, caplog):
    with caplog.at_level(logging.INFO, "patchq_engine"):
        assert_same(*(logits(tiny("gemma3"), n_seq_max=1, n_ubatch=32, swa_full=full) for full in (True, False)))
    assert re.findall(r"creating +SWA KV cache, size = (\d+)", caplog.text) == ["1024", "256"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, for /proc")
@pytest.mark.parametrize("mmap", [True, False])
def test_mmap(llama, tmp_path, mmap):
    with Model(shutil.copy(llama.path, tmp_path), device="CPU", mmap=mmap) as model:
        assert (str(model.path) in Path("/proc/self/maps").read_text()) == mmap
        assert_same(logits(model), logits(llama))


def test_some_layers_on_the_device(llama, caplog):
    with caplog.at_level(logging.DEBUG, "patchq_engine"):
        model = Model(llama.path, device=DEVICE, n_gpu_layers=2)
    assert re.findall(r"layer +\d+ assigned to device (\w+)", caplog.text) == ["CPU", DEVICE, DEVICE]
    assert set(model.devices) == {"CPU", DEVICE}
    assert_same(logits(model), logits(llama))


def test_metadata(tmp_path):
    template = "{{ 'é' }}" * 500
    with Model(tiny_models.write_llama(tmp_path / "m.gguf", chat_template=template), device=DEVICE) as model:
        assert model.metadata["tokenizer.chat_template"] == template
        assert (model.metadata["general.architecture"], model.metadata["llama.block_count"]) == ("llama", "2")
