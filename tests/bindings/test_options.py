"""Options of a model and a context, each against a model file that has the same built in."""

import logging
import re
import shutil
import sys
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
