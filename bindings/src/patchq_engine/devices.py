"""The devices that the backends found, why a backend found none, and which device a model goes on."""

import ctypes
from dataclasses import dataclass
from typing import Any

from patchq_engine._recorded import RECORDED
from patchq_engine.errors import DeviceError, InputError
from patchq_engine.raw import LIB_DIR, LOAD_ERRORS, ffi, lib

_KINDS = {
    lib.GGML_BACKEND_DEVICE_TYPE_CPU: "cpu",
    lib.GGML_BACKEND_DEVICE_TYPE_GPU: "gpu",
    lib.GGML_BACKEND_DEVICE_TYPE_IGPU: "gpu",
}
_OLD_CPU = "this CPU lacks instructions that the build uses; build with `-o cpu=all`"


@dataclass(frozen=True)
class Device:
    """A CPU or GPU that the engine has found. `Model(path, device=...)` takes its `name`."""

    name: str
    description: str
    kind: str  # cpu, gpu, or accelerator for one that only helps the CPU
    integrated: bool  # a GPU that uses the host's memory


@dataclass(frozen=True)
class Backend:
    """One of ggml's backend modules. `problem` says why it has no device."""

    name: str
    loaded: bool
    problem: str | None  # why it has no device


def _text(pointer: Any) -> str:
    return str(ffi.string(pointer).decode(errors="replace").strip())


def devices() -> list[Device]:
    return [
        Device(
            _text(lib.ggml_backend_dev_name(device)),
            _text(lib.ggml_backend_dev_description(device)),
            _KINDS.get(lib.ggml_backend_dev_type(device), "accelerator"),
            lib.ggml_backend_dev_type(device) == lib.GGML_BACKEND_DEVICE_TYPE_IGPU,
        )
        for device in map(lib.ggml_backend_dev_get, range(lib.ggml_backend_dev_count()))
    ]


def backends() -> list[Backend]:
    kinds = {device.kind for device in devices()}
    gpus = [_gpu_backend(name, driver, "gpu" in kinds) for name, driver in RECORDED["gpu_backends"].items()]
    if "cpu" in kinds:
        return [*gpus, Backend("cpu", True, None)]
    return [*gpus, Backend("cpu", False, _cpu_problem())]


def _load_error(library: str) -> str:
    """Say why a module does not load. ggml passes over it in silence."""
    try:
        ctypes.CDLL(library)
    except OSError as error:
        return str(error)
    return ""


def _cpu_problem() -> str:
    """Say why there is no CPU device. A module that loads has none only if the processor is too old for it."""
    errors = [_load_error(str(path)) for path in sorted(LIB_DIR.glob("libggml-cpu*"))] or ["libggml-cpu is missing"]
    if all(errors):
        return errors[0]
    return _OLD_CPU


def _gpu_backend(name: str, driver: str, has_device: bool) -> Backend:
    error = _load_error(str(next(LIB_DIR.glob(f"libggml-{name}.*"), LIB_DIR / f"libggml-{name}.so")))
    if driver and (not error or driver in error) and _load_error(driver):
        # CUDA's own words for this are "driver version is insufficient".
        return Backend(name, not error, f"there is no GPU driver: {driver} is not installed")
    if error:
        return Backend(name, False, f"{error}. The wheel's dependencies must be installed in the same environment")
    if has_device:
        return Backend(name, True, None)
    return Backend(name, True, f"it found no GPU: {(LOAD_ERRORS or ['no device'])[0]}")


def missing_gpu() -> str:
    """Say why a GPU wheel has no GPU, or return ""."""
    if not RECORDED["gpu_backends"] or any(device.kind == "gpu" for device in devices()):
        return ""
    problems = "".join(f"\n  {backend.name}: {backend.problem}" for backend in backends() if backend.problem)
    return f"this {RECORDED['target']} wheel has no GPU to run on:{problems}"


def choose(name: str | None) -> list[Device]:
    """Return the GPUs that a model goes on, or none for the CPU. A GPU wheel never falls back to that by itself."""
    present = devices()
    gpus = [device for device in present if device.kind == "gpu"]
    if not any(device.kind == "cpu" for device in present):
        raise DeviceError(f"no backend in {LIB_DIR} can run here: {_cpu_problem()}")
    if name is not None and name.upper() == "CPU":
        return []
    problem = missing_gpu()
    if problem:
        raise DeviceError(f'{problem}\nTo run on the CPU, ask for it: --device CPU, or Model(path, device="CPU").')
    if name is None:  # as llama.cpp does, leave out integrated GPUs where there is a discrete one
        return [gpu for gpu in gpus if not gpu.integrated] or gpus
    chosen = [gpu for gpu in gpus if gpu.name.upper() == name.upper()]
    if not chosen:
        names = ", ".join([*(gpu.name for gpu in gpus), "CPU"])
        raise InputError(f"this {RECORDED['target']} wheel has no device {name!r}. Choose from: {names}")
    return chosen
