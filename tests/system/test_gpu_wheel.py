"""A GPU wheel in a new environment, with an empty HOME and no toolchain on PATH. scripts/checks/target runs these."""

import ctypes.util
import json
import os
import re
import shlex
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from support import tiny_models

ROOT = Path(__file__).parents[2]
BUILD_ARGS = shlex.split(os.environ.get("PATCHQ_BUILD_ARGS", ""))
SELECTOR = {name: value for name, value in os.environ.items() if name == "ONEAPI_DEVICE_SELECTOR"}
NO_GPU = {"ONEAPI_DEVICE_SELECTOR": "level_zero:cpu", "CUDA_VISIBLE_DEVICES": ""}

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not BUILD_ARGS, reason="run scripts/checks/target")]


def build():
    return json.loads(
        subprocess.check_output([sys.executable, "-m", "patchq", "build", "--json", *BUILD_ARGS], cwd=ROOT)
    )


class Installed:
    def __init__(self, folder, wheel, *pip_options):
        self.folder, self.python = folder, folder / "env/bin/python"
        (folder / "home").mkdir()
        venv.create(folder / "env", symlinks=True)
        pip = [sys.executable, "-m", "pip", "--python", self.python, "install", "--quiet"]
        subprocess.run([*pip, *pip_options, wheel], check=True)
        [self.package] = folder.glob("env/lib/python*/site-packages/patchq_engine")

    def run(self, *args, code=0, **variables):
        env = {"HOME": str(self.folder / "home"), "PATH": ""} | variables
        command = [self.python, "-m", "patchq_engine", *args, "--json"]
        result = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        assert result.returncode == code, result.stdout + result.stderr
        return result.stderr if code or "LD_DEBUG" in variables else json.loads(result.stdout)


@pytest.fixture(scope="module")
def built():
    return build()


@pytest.fixture(scope="module")
def engine(built, tmp_path_factory):
    return Installed(tmp_path_factory.mktemp("installed"), built["wheel"])


def test_it_is_tagged_and_looks_only_beside_itself(built, engine):
    assert "manylinux" in built["wheel"]
    for library in engine.package.rglob("*.so"):
        dynamic = subprocess.check_output(["readelf", "-d", library], text=True)
        [path] = re.findall(r"R(?:UN)?PATH.*\[(.*)\]", dynamic)
        assert all(entry.startswith("$ORIGIN") for entry in path.split(":")), library
        assert not re.search(r"NEEDED.*\[.*/", dynamic)


def test_every_library_comes_from_the_environment_or_the_system(built, engine):
    loaded = [
        Path(name).resolve()
        for name in re.findall(r"calling init: (.*)", engine.run("info", LD_DEBUG="libs", **SELECTOR))
    ]
    assert engine.package / f"lib/libggml-{built['target']}.so" in loaded
    system = [Path(name).resolve() for name in ("/usr/lib", "/usr/lib64", "/lib", "/lib64")]
    assert [
        path for path in loaded if not any(map(path.is_relative_to, [engine.folder, sys.base_prefix, *system]))
    ] == []
    [libstdcxx] = (path for path in loaded if "libstdc++" in path.name)
    assert any(map(libstdcxx.is_relative_to, system))


def test_with_no_gpu_it_says_so_and_uses_the_cpu_only_by_name(built, engine, tmp_path):
    info = engine.run("info", **NO_GPU)
    backend = info["backends"][0]
    assert (info["target"], backend["name"]) == (built["target"],) * 2
    assert [device["name"] for device in info["devices"]] == ["CPU"]
    no_driver = built["target"] == "cuda" and not ctypes.util.find_library("cuda")
    assert ("no GPU driver" if no_driver else "found no GPU") in backend["problem"]

    generate = ["generate", tiny_models.write_llama(tmp_path / "m.gguf"), "--prompt=a", "--tokens=4", "--ignore-eos"]
    assert backend["problem"] in engine.run(*generate, code=3, **NO_GPU)
    assert engine.run(*generate, "--device=CPU", **NO_GPU)["devices"] == ["CPU"]


def test_without_the_vendors_libraries_it_names_the_one_that_is_missing(built, tmp_path):
    bare = Installed(tmp_path, built["wheel"], "--no-deps", "cffi", "pycparser", "numpy", "jinja2", "markupsafe")
    backend = bare.run("info")["backends"][0]
    if backend["loaded"]:
        pytest.skip("the system has the vendor's libraries")
    assert re.search(r"lib\w+\.so.*cannot open|no GPU driver", backend["problem"])


@pytest.mark.parametrize(("model", "windows"), [("llama", 1), ("qwen35", 1), ("qwen35", 2)])
def test_parity_on_the_device(engine, tmp_path, model, windows):
    gpus = [device["name"] for device in engine.run("info", **SELECTOR)["devices"] if device["kind"] == "gpu"]
    if not gpus:
        pytest.skip("there is no device")
    path = getattr(tiny_models, f"write_{model}")(tmp_path / "m.gguf")
    result = engine.run("parity", path, f"--device={gpus[0]}", f"--windows={windows}", "--tokens=60", **SELECTOR)
    assert result["ok"] and result["devices"] == gpus[:1]
    assert sum(prompt["drafted"] for prompt in result["prompts"]) > 0


def test_editing_one_source_file_compiles_that_file_only(built):
    folder = Path(built["source"], "ggml/src", f"ggml-{built['target']}")
    [source] = (path for path in folder.glob("tsembd.*") if path.suffix in (".cpp", ".cu"))
    original = source.read_bytes()
    try:
        source.write_bytes(original + b"// edited\n")
        log = Path(build()["log"]).read_text()
    finally:
        source.write_bytes(original)
    assert re.findall(r"Building \w+ object .*/(\S+)\.o", log) == [source.name]
    assert build()["wheel"] == built["wheel"]
