"""This repository's targets: what they would run, checked against upstream's CMake, and what they refuse."""

import functools
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support.queue import Executable, write

ROOT = Path(__file__).parents[2]
TARGETS = tomllib.loads((ROOT / "patchq.toml").read_text())["targets"]


@pytest.fixture
def patchq(tmp_path):
    """With an empty HOME, and none of the variables that name a toolchain."""

    def run(*args, code=0, **variables):
        env = {"HOME": str(tmp_path), "PATH": os.defpath} | variables
        result = subprocess.run(
            [sys.executable, "-m", "patchq", *args], cwd=ROOT, env=env, capture_output=True, text=True
        )
        assert result.returncode == code, result.stderr
        return result.stderr if code else json.loads(result.stdout)

    return run


@functools.cache
def upstream_cmake():
    source = Path(subprocess.check_output([sys.executable, "-m", "patchq", "source"], cwd=ROOT, text=True).strip())
    return (ROOT / source / "ggml" / "CMakeLists.txt").read_text()


def test_each_ggml_define_is_an_option_of_upstream():
    declared = set(re.findall(r"^(?:option|set) *\((GGML_\w+)", upstream_cmake(), re.MULTILINE))
    assert set(re.findall(r"GGML_\w+", json.dumps(TARGETS))) <= declared


def test_the_plan_for_metal(patchq):
    plan = patchq("build", "--target=metal", "--dry-run", "--json")
    assert (plan["defines"]["GGML_METAL"], plan["defines"]["GGML_METAL_EMBED_LIBRARY"]) == ("ON", "ON")
    deployment = plan["defines"]["CMAKE_OSX_DEPLOYMENT_TARGET"]
    assert deployment == plan["environment"]["MACOSX_DEPLOYMENT_TARGET"]
    release = (ROOT / "third_party/llama.cpp/.github/workflows/release.yml").read_text()
    assert f"-DCMAKE_OSX_DEPLOYMENT_TARGET={deployment}" in release
    assert plan["commands"][1].startswith("delocate-wheel ")


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["-o", "cpu=native"], {"GGML_NATIVE": "ON"}),
        (["-o", "cpu=all"], {"GGML_NATIVE": "OFF", "GGML_CPU_ALL_VARIANTS": "ON"}),
        (["--target=cuda", "-o", "arch=86;90-real"], {"GGML_CUDA": "ON", "CMAKE_CUDA_ARCHITECTURES": "86;90-real"}),
        (["--target=sycl"], {"GGML_SYCL": "ON", "GGML_SYCL_DNN": "OFF", "GGML_NATIVE": "OFF"}),
        (
            ["--target=sycl", "-o", "aot=bmg-g21", "-o", "f16", "-o", "onednn"],
            {"GGML_SYCL_DEVICE_ARCH": "bmg-g21", "GGML_SYCL_F16": "ON", "GGML_SYCL_DNN": "ON"},
        ),
    ],
)
def test_options_become_upstreams_defines(patchq, args, expected):
    assert expected.items() <= patchq("build", "--dry-run", "--json", *args)["defines"].items()


@pytest.mark.skipif(sys.platform != "linux", reason="the targets are for Linux")
class TestOnLinux:
    def test_what_is_missing_is_named(self, patchq):
        assert "macOS" in patchq("build", "--target=metal", code=3)
        assert re.search(r"needs nvcc(?s:.*)install-cuda", patchq("test", "--target=cuda", code=3, CUDACXX="absent"))

    @pytest.mark.skipif(Path("/opt/intel/oneapi").exists(), reason="this machine's own oneAPI would be found")
    @pytest.mark.parametrize(
        ("compiler", "mkl"),
        [
            ("intel/oneapi/compiler/latest", "intel/oneapi/mkl/latest"),
            ("miniforge3/envs/any", "miniforge3/envs/any"),
            (".local/share/patchq/toolchains/sycl", ".local/share/patchq/toolchains/mkl"),
        ],
    )
    def test_sycl_is_found_with_no_script_sourced(self, patchq, tmp_path, compiler, mkl):
        assert re.search(r"needs icpx(?s:.*)install-sycl", patchq("build", "--target=sycl", code=3))
        version = b"#!/bin/sh\necho 'Intel(R) oneAPI DPC++/C++ Compiler 2025.1.1 (2025.1.1.20250418)'\n"
        header = "#define __INTEL_MKL__  2025\n#define __INTEL_MKL_MINOR__  0\n#define __INTEL_MKL_UPDATE__  1\n"
        write(tmp_path, {f"{compiler}/bin/icpx": Executable(version), f"{mkl}/include/mkl_version.h": header})
        write(tmp_path, {f"{mkl}/lib/libmkl_sycl_blas.so.5": ""})
        plan = patchq("build", "--target=sycl", "--dry-run", "--json")
        assert plan["missing"] == [] and plan["defines"]["CMAKE_CXX_COMPILER"] == f"{tmp_path}/{compiler}/bin/icpx"
        assert plan["dependencies"] == [
            "intel-sycl-rt==2025.1.1",
            "intel-opencl-rt==2025.1.1",
            "onemkl-sycl-blas==2025.1.*",
        ]

    def test_a_whole_cuda_toolkit_keeps_the_virtual_memory_pool(self, patchq, tmp_path):
        header = "".join(f"#define CUBLAS_VER_{part}\n" for part in ("MAJOR 13", "MINOR 2", "PATCH 0", "BUILD 9"))
        files = {"include/cublas_api.h": header, "include/nvml.h": "", "lib64/libcublas.so.13": ""}
        write(tmp_path, files | {"bin/nvcc": Executable(b"#!/bin/sh\necho 'release 13.1, V13.1.80'\n")})
        args = ["build", "--target=cuda", "--dry-run", "--json"]
        assert patchq(*args, CUDA_HOME=str(tmp_path))["defines"]["GGML_CUDA_NO_VMM"] == "ON"
        write(tmp_path, {"lib64/stubs/libcuda.so": ""})
        plan = patchq(*args, CUDA_HOME=str(tmp_path))
        assert "GGML_CUDA_NO_VMM" not in plan["defines"] and plan["missing"] == []
        assert plan["dependencies"] == ["nvidia-cuda-runtime==13.1.*", "nvidia-cublas==13.2.0.9"]
