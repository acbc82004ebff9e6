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

from patchq.build.options import Options
from patchq.build.toolchain.tools import discover
from patchq.config import find_project
from support import tiny_models

ROOT = Path(__file__).parents[2]
BUILD_ARGS = shlex.split(os.environ.get("PATCHQ_BUILD_ARGS", ""))
SELECTOR = {name: value for name, value in os.environ.items() if name == "ONEAPI_DEVICE_SELECTOR"}
NO_GPU = {"ONEAPI_DEVICE_SELECTOR": "level_zero:cpu", "CUDA_VISIBLE_DEVICES": "", "VK_DRIVER_FILES": "absent.json"}
SMALL_SOURCES = {"cuda": "tsembd.cu", "sycl": "tsembd.cpp", "vulkan": "ggml-vulkan-comm.cpp"}

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not BUILD_ARGS, reason="run scripts/checks/target")]


def build(*more):
    command = [sys.executable, "-m", "patchq", "build", "--json", *BUILD_ARGS, *more]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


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


@pytest.fixture(scope="module")
def on_device():
    """The variables that give the wheel a device where there is no GPU, as they do in `patchq test`."""
    plan = build("--dry-run")
    values = {name: str(value) for name, value in plan["options"].items()}
    return SELECTOR | discover(find_project(ROOT), Options(plan["target"], values=values)).test_env


def test_it_is_tagged_and_looks_only_beside_itself(built, engine):
    assert "manylinux" in built["wheel"]
    for library in engine.package.rglob("*.so"):
        dynamic = subprocess.check_output(["readelf", "-d", library], text=True)
        [path] = re.findall(r"R(?:UN)?PATH.*\[(.*)\]", dynamic)
        assert all(entry.startswith("$ORIGIN") for entry in path.split(":")), library
        assert not re.search(r"NEEDED.*\[.*/", dynamic)


def test_every_library_comes_from_the_environment_or_the_system(built, engine, on_device):
    said = engine.run("info", LD_DEBUG="libs", **on_device)
    loaded = [Path(name).resolve() for name in re.findall(r"calling init: (.*)", said)]
    assert engine.package / f"lib/libggml-{built['target']}.so" in loaded
    driver = on_device.get("LD_LIBRARY_PATH", "/usr/lib")  # lavapipe stands in for the system's
    system = [Path(name).resolve() for name in ("/usr/lib", "/usr/lib64", "/lib", "/lib64", driver)]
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
    no_driver = built["target"] != "sycl" and not ctypes.util.find_library(built["target"])
    assert ("no GPU driver" if no_driver else "found no GPU") in backend["problem"]

    generate = ["generate", tiny_models.write_llama(tmp_path / "m.gguf"), "--prompt=a", "--tokens=4", "--ignore-eos"]
    assert backend["problem"] in engine.run(*generate, code=3, **NO_GPU)
    assert engine.run(*generate, "--device=CPU", **NO_GPU)["devices"] == ["CPU"]


@pytest.mark.parametrize("kept", [["LD_LIBRARY_PATH"], ["LD_LIBRARY_PATH", "VK_DRIVER_FILES"]], ids=["none", "cpu"])
def test_a_vulkan_loader_with_no_driver_for_a_gpu_is_refused(engine, on_device, tmp_path, kept):
    if "VK_DRIVER_FILES" not in on_device:
        pytest.skip("needs --target vulkan -o lavapipe")
    variables = NO_GPU | {name: on_device[name] for name in kept}
    model = tiny_models.write_llama(tmp_path / "m.gguf")
    assert "vulkan: it found no GPU" in engine.run("generate", model, "--prompt=a", "--tokens=4", code=3, **variables)


def test_without_the_vendors_libraries_it_names_the_one_that_is_missing(built, tmp_path):
    bare = Installed(tmp_path, built["wheel"], "--no-deps", "cffi", "pycparser", "numpy", "jinja2", "markupsafe")
    backend = bare.run("info")["backends"][0]
    if backend["loaded"]:
        pytest.skip("the system has the vendor's libraries")
    assert re.search(r"lib\w+\.so.*cannot open|no GPU driver", backend["problem"])


@pytest.mark.parametrize(("model", "windows"), [("llama", 1), ("qwen35", 1), ("qwen35", 2)])
def test_parity_on_the_device(engine, on_device, tmp_path, model, windows):
    gpus = [device["name"] for device in engine.run("info", **on_device)["devices"] if device["kind"] == "gpu"]
    if not gpus:
        pytest.skip("there is no device")
    path = getattr(tiny_models, f"write_{model}")(tmp_path / "m.gguf")
    result = engine.run("parity", path, f"--device={gpus[0]}", f"--windows={windows}", "--tokens=60", **on_device)
    assert result["ok"] and result["devices"] == gpus[:1]
    assert sum(prompt["drafted"] for prompt in result["prompts"]) > 0


DAEMON = """
import sys, threading, time
from patchq_engine import Context, Model

def work():
    context = Context(Model(sys.argv[1]))
    started.set()
    while True:
        context.memory.clear()
        context.decode(range(3, 40))

started = threading.Event()
threading.Thread(target=work, daemon=True).start()
assert started.wait(300)
time.sleep(float(sys.argv[2]))
"""


@pytest.mark.parametrize("seconds", ["0", "0.2", "0.5", "1"])
def test_python_exits_cleanly_while_a_daemon_thread_compiles_kernels(engine, on_device, tmp_path, seconds):
    if all(device["kind"] != "gpu" for device in engine.run("info", **on_device)["devices"]):
        pytest.skip("there is no device")
    command = [engine.python, "-c", DAEMON, tiny_models.write_llama(tmp_path / "m.gguf"), seconds]
    result = subprocess.run(
        command, env={"HOME": str(tmp_path)} | on_device, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stderr


def test_editing_one_source_file_compiles_that_file_only(built):
    source = Path(built["source"], "ggml/src", f"ggml-{built['target']}", SMALL_SOURCES[built["target"]])
    original = source.read_bytes()
    try:
        source.write_bytes(original + b"// edited\n")
        log = Path(build()["log"]).read_text()
    finally:
        source.write_bytes(original)
    assert re.findall(r"Building \w+ object .*/(\S+)\.o", log) == [source.name]
    assert build()["wheel"] == built["wheel"]
