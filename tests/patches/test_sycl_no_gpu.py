"""With no GPU in sight the SYCL backend loads and has no devices. The selectors hide any GPU that the machine has."""

import pytest

from support import tiny_models
from support.sycl import engine, needs_sycl

pytestmark = needs_sycl

CASES = {
    "no-device-at-all": {"ONEAPI_DEVICE_SELECTOR": "level_zero:cpu"},
    "only-a-cpu-device": {"ONEAPI_DEVICE_SELECTOR": "opencl:*;!*:gpu", "OCL_ICD_FILENAMES": "libintelocl.so"},
    "a-selector-that-ggml-does-not-know": {"ONEAPI_DEVICE_SELECTOR": "*:cpu", "OCL_ICD_FILENAMES": "libintelocl.so"},
    "graphs-are-on": {"ONEAPI_DEVICE_SELECTOR": "level_zero:cpu", "GGML_SYCL_ENABLE_GRAPH": "1"},
}


@pytest.mark.parametrize("case", CASES)
def test_the_backend_reports_no_devices(case):
    info = engine("info", **CASES[case])
    assert [device["name"] for device in info["devices"]] == ["CPU"]
    assert info["backends"][0]["loaded"] and "no SYCL device" in info["backends"][0]["problem"]


def test_the_cpu_runs_only_when_it_is_asked_for(tmp_path):
    generate = [
        "generate",
        tiny_models.write_llama(tmp_path / "llama.gguf"),
        "--prompt=a",
        "--tokens=3",
        "--ignore-eos",
    ]
    assert "--device CPU" in engine(*generate, code=3, **CASES["no-device-at-all"])
    result = engine(*generate, "--device=CPU", **CASES["no-device-at-all"])
    assert (len(result["tokens"]), result["devices"]) == (3, ["CPU"])
