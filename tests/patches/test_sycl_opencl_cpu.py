"""One variable makes the OpenCL CPU device a SYCL device, whose kernels give the CPU backend's tokens."""

from support import tiny_models
from support.sycl import engine, needs_sycl

pytestmark = needs_sycl

SELECTOR = {"ONEAPI_DEVICE_SELECTOR": "opencl:cpu"}


def test_it_is_listed():
    assert [device["name"] for device in engine("info", **SELECTOR)["devices"]] == ["SYCL0", "CPU"]


def test_its_kernels_compile_and_run(tmp_path):
    generate = [
        "generate",
        tiny_models.write_llama(tmp_path / "llama.gguf"),
        "--prompt=abc",
        "--tokens=8",
        "--ignore-eos",
    ]
    on_device, on_cpu = engine(*generate, **SELECTOR), engine(*generate, "--device=CPU", **SELECTOR)
    assert (on_device["devices"], on_cpu["devices"]) == (["SYCL0"], ["CPU"])
    assert on_device["tokens"] == on_cpu["tokens"] and len(set(on_cpu["tokens"])) > 1
