"""The targets of the preset llama.cpp, as another project gets them. Nothing is compiled."""

import re
import subprocess
import sys

import pytest

from patchq.config.presets import preset_folder
from support.queue import Executable, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these targets are for Linux")


def configure(queue, tables=""):
    queue.configure(tables)
    settings = queue.root / "patchq.toml"
    settings.write_text('preset = "llama.cpp"\n' + settings.read_text())


def test_a_cublas_of_another_major_version_than_nvcc_is_passed_over(queue, tmp_path, monkeypatch):
    def header(major):
        return f"VER_MAJOR {major} VER_MINOR 1 VER_PATCH 2 VER_BUILD 3"

    def version():
        tools = queue.json("doctor", "--target=cuda", code=None)["targets"][0]["tools"]
        return next(tool["version"] for tool in tools if tool["name"] == "cublas")

    configure(queue)
    monkeypatch.setenv("CUDACXX", str(tmp_path / "own/bin/nvcc"))
    monkeypatch.setenv("PATCHQ_TOOLCHAINS", str(tmp_path / "tools"))
    kit = "tools/cuda/nvidia/cublas/include/cublas_api.h"
    write(tmp_path, {"own/bin/nvcc": Executable(b"#!/bin/sh\necho V19.0.1\n"), kit: header(12)})
    assert version() == ""
    write(tmp_path, {"own/include/cublas_api.h": header(12), kit: header(19)})
    assert version() == "19.1.2.3"


@pytest.mark.parametrize(("command", "code"), [("make", 2), ("make {defines}", 0), ("make {target}", 0)])
def test_a_backend_that_would_not_reach_the_command_is_refused(queue, command, code):
    own = '[targets.mine]\nextends = "cpu"\ndefines = { A = 1 }\n[targets.more]\nextends = "vulkan"'
    configure(queue, f'[build]\ncommand = "{command}"\n{own}')
    for target, expected in {"cpu": 0, "mine": 0, "vulkan": code, "more": code}.items():
        said = queue.run("build", "--dry-run", f"--target={target}", code=expected).stderr
        assert ("would not get GGML_VULKAN" in said) == bool(expected)


@pytest.mark.parametrize("has_script", [False, True])
def test_the_server_needs_no_script_of_the_projects(tmp_path, has_script):
    lists = f"""
        cmake_minimum_required(VERSION 3.20)
        project(mine NONE)
        function(ship)
        endfunction()
        set(PACKAGE mine)
        set(ENGINE_INFO "{{}}")
        set(ENGINE_SOURCE "{tmp_path}")
        set(SKBUILD_SCRIPTS_DIR bin)
        include("{preset_folder("llama.cpp")}/cmake/server.cmake")
    """
    write(tmp_path, {"CMakeLists.txt": lists} | ({"native/llama-server": ""} if has_script else {}))
    for words in (["-S", ".", "-B", "build"], ["--install", "build", "--prefix", "out"]):
        subprocess.run(["cmake", *words], cwd=tmp_path, check=True)
    assert (tmp_path / "out/bin/llama-server").exists() == has_script


def test_a_target_that_is_turned_off_has_no_job(queue):
    configure(queue, '[targets]\nmetal = ""\nsycl = []\nvulkan = ""')
    queue.run("init", "--ci", "github")
    wheels = (queue.root / ".github/workflows/patchq-wheels.yml").read_text()
    assert re.findall(r"--target=(\w+)", wheels) == ["cpu", "cuda"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("--with server -D PATCHQ_SERVER=OFF", "--with server would have no effect"),
        ("--target sycl -o aot", "needs a value"),
        ("--target sycl -o split -o aot=bmg-g21", "cannot be combined with split=on"),
        ("-o cpu=native -o cross=aarch64", "cannot be combined with cpu=native"),
        ("--target cuda -o cpu=native -o glibc=2.28", "cannot be combined with cpu=native"),
    ],
)
def test_options_that_make_no_sense_are_refused(queue, args, message):
    configure(queue)
    assert message in queue.run("build", "--dry-run", *args.split(), code=2).stderr


def test_setup_names_the_variable_of_an_incomplete_sdk_and_installs_nothing(queue, tmp_path, monkeypatch):
    configure(queue)
    glslc = Executable(b"#!/bin/sh\necho 2025.5\n")
    write(tmp_path / "sdk", {"bin/glslc": glslc, "include/vulkan/vulkan_core.h": "#define VK_HEADER_VERSION 1"})
    monkeypatch.setenv("VULKAN_SDK", str(tmp_path / "sdk"))
    monkeypatch.setenv("PATCHQ_TOOLCHAINS", str(tmp_path / "tools"))
    assert "$VULKAN_SDK" in queue.run("setup", "vulkan", code=3).stderr
    assert "$VULKAN_SDK" in queue.run("doctor", "--target=vulkan", code=3).stdout
    assert not (tmp_path / "tools").exists()
