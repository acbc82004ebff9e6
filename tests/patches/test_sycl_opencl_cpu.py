"""One variable makes the OpenCL CPU device a SYCL device, whose kernels give the CPU backend's tokens."""

import numpy as np
import pytest

from patchq_engine import Model
from support import weight_types
from support.device import load_on_device
from support.engine import new_context
from support.exact import logits_in_batches, random_tokens
from support.sycl import SELECTOR, engine, generate_on_both, needs_split, needs_sycl

pytestmark = needs_sycl


def test_it_is_listed():
    assert [device["name"] for device in engine("info", **SELECTOR)["devices"]] == ["SYCL0", "CPU"]


def test_its_kernels_compile_and_run(tmp_path):
    on_device, on_cpu = generate_on_both(tmp_path, "--tokens=8", "--ignore-eos")
    assert (on_device["devices"], on_cpu["devices"]) == (["SYCL0"], ["CPU"])
    assert on_device["tokens"] == on_cpu["tokens"] and len(set(on_cpu["tokens"])) > 1


@needs_split
@pytest.mark.parametrize(
    ("name", "experts"), [("q8_0", False), ("q4_0", False), ("q4_K", False), ("q6_K", False), ("q4_K", True)]
)
def test_quantized_weights(tmp_path, name, experts):
    """One row, a few and many take different kernels. The true values come from the same weights in F32."""

    def logits(model):
        return logits_in_batches(new_context(model, n_seq_max=1), random_tokens(45), [1, 4, 40])

    with load_on_device(weight_types.write(tmp_path / "m.gguf", name, experts=experts)) as model:
        found = logits(model)
    with Model(weight_types.write(tmp_path / "f.gguf", name, experts=experts, as_floats=True), device="CPU") as model:
        true = logits(model)
    errors = np.std(found - true, axis=1) / np.std(true)
    for rows in (errors[:1], errors[1:5], errors[5:]):
        assert np.median(rows) < 0.05  # rounding may send a token to another expert
