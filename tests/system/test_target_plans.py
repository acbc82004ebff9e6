"""The targets of the preset llama.cpp: what they would run, checked against upstream's CMake, and what they refuse."""

import functools
import json
import os
import platform
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from patchq.build.options import Options
from patchq.build.toolchain.kits import kit_named
from patchq.build.toolchain.tools import discover
from patchq.config import find_project
from support.queue import Executable, write

ROOT = Path(__file__).parents[2]
TARGETS = tomllib.loads((ROOT / "tool/patchq/config/presets/llama.cpp.toml").read_text())["targets"]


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
    assert set(re.findall(r"GGML_(?!VK_)\w+", json.dumps(TARGETS))) <= declared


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
        (["--target=vulkan", "-o", "glibc=2.28"], {"GGML_VULKAN": "ON", "PATCHQ_STATIC_LIBSTDCXX": "ON"}),
        (["--target=sycl", "-o", "fa-all"], {"GGML_SYCL_FA_VEC_ALL": "ON"}),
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
        assert re.search(
            r"needs nvcc(?s:.*)patchq setup cuda", patchq("test", "--target=cuda", code=3, CUDACXX="absent")
        )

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
        assert re.search(r"needs icpx(?s:.*)patchq setup sycl", patchq("build", "--target=sycl", code=3))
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
        cuda_machine(tmp_path, "13.1", [])
        args = ["build", "--target=cuda", "--dry-run", "--json"]
        assert patchq(*args, CUDA_HOME=str(tmp_path))["defines"]["GGML_CUDA_NO_VMM"] == "ON"
        write(tmp_path, {"lib64/stubs/libcuda.so": ""})
        plan = patchq(*args, CUDA_HOME=str(tmp_path))
        assert "GGML_CUDA_NO_VMM" not in plan["defines"] and plan["missing"] == []
        assert plan["dependencies"] == ["nvidia-cuda-runtime==13.1.*", "nvidia-cublas==13.2.0.9"]

    def test_cuda_12_has_other_packages(self, patchq, tmp_path):
        plan = patchq("build", "--target=cuda", "--dry-run", "--json", **cuda_machine(tmp_path, "12.9", []))
        assert plan["dependencies"] == ["nvidia-cuda-runtime-cu12==12.9.*", "nvidia-cublas-cu12==12.2.0.9"]
        assert plan["defines"]["PATCHQ_RUNTIME_PATH"] == "nvidia/cuda_runtime/lib;nvidia/cublas/lib"

    @pytest.mark.parametrize(
        ("release", "gpus", "lacking"),
        [
            ("13.0", ["Tesla V100, 535.183.01, 7.0"], ["driver 580", "capability 7.5"]),
            ("13.0", ["NVIDIA H100, 575.57.08, 9.0"], ["driver 580"]),
            ("13.0", ["Tesla P4, 580.65.06, 6.1", "NVIDIA B200, 580.65.06, 10.0"], []),
            ("13.0", ["GRID, 580.65.06, [N/A]"], ["capability 7.5"]),
            ("12.9", ["Tesla V100, 535.183.01, 7.0"], []),
            ("12.9", ["Tesla V100, 520.61.05, 7.0"], ["driver 525"]),
        ],
    )
    def test_doctor_compares_the_gpu_with_the_toolkit(self, patchq, tmp_path, release, gpus, lacking):
        (cuda,) = patchq("doctor", "--target=cuda", "--json", **cuda_machine(tmp_path, release, gpus))["targets"]
        assert re.findall(r"(?:driver|capability) [\d.]+", " ".join(cuda["problems"])) == lacking
        assert cuda["can_build"] and cuda["can_run"] == (not lacking)

    @pytest.mark.parametrize(
        ("own", "asked", "package"),
        [
            ("13.1", "", "cuda-toolkit[cublas,nvml]==13.1.*"),
            ("13.1", "12.9", "cuda-version=12.9"),
            ("12.9", "13.0", "cuda-toolkit[cublas,nvml,nvcc,cudart,cccl,crt,nvvm,culibos]==13.0.*"),
        ],
    )
    def test_setup_fits_cudas_libraries_to_the_compiler(self, tmp_path, monkeypatch, own, asked, package):
        monkeypatch.setenv("CUDACXX", cuda_machine(tmp_path, own, [])["CUDA_HOME"] + "/bin/nvcc")
        kit = kit_named("cuda", discover(find_project(ROOT), Options("cuda")), asked)
        assert package in kit.pip + kit.conda

    def test_the_glibc_option_has_a_compiler_of_its_own(self, patchq, tmp_path):
        assert "patchq setup cpu -o glibc=2.28\n" in patchq("build", "-o", "glibc=2.28", code=3)
        assert "patchq setup cpu -o cross=aarch64" in patchq("build", "-o", "cross=aarch64", code=3)
        assert "no option `glibc`" in patchq("build", "--target=sycl", "-o", "glibc=2.28", code=2)
        machine = platform.machine()
        compiler = f".local/share/patchq/toolchains/glibc-{machine}/bin/{machine}-conda-linux-gnu-g++"
        write(tmp_path, {compiler: Executable(b"#!/bin/sh\necho 14.3.0\n")})
        plan = patchq("build", "-o", "glibc=2.28", "--dry-run", "--json", CXX="absent")
        assert plan["missing"] == [] and plan["defines"]["CMAKE_CXX_COMPILER"] == str(tmp_path / compiler)
        assert plan["environment"]["AUDITWHEEL_PLAT"] == f"manylinux_2_28_{machine}"


def cuda_machine(folder, release, gpus):
    """Writes a toolkit and an nvidia-smi, and returns the variables by which they are found."""
    major = release.partition(".")[0]
    header = "".join(f"#define CUBLAS_VER_{part}\n" for part in (f"MAJOR {major}", "MINOR 2", "PATCH 0", "BUILD 9"))
    write(folder, {"include/cublas_api.h": header, "include/nvml.h": "", f"lib64/libcublas.so.{major}": ""})
    for name, lines in {"nvcc": [f"V{release}.80"], "nvidia-smi": gpus}.items():
        write(folder, {f"bin/{name}": Executable("\n".join(["#!/bin/sh", *(f"echo '{x}'" for x in lines)]).encode())})
    return {"CUDA_HOME": str(folder), "PATH": f"{folder}/bin:{os.defpath}"}
