"""llama.h through cffi. Call `init` first. Nothing else is checked here: misuse can end the process."""

import ctypes
import functools
import os

from patchq_llama import BUILD_INFO, LIB_DIR
from patchq_llama._llama import ffi, lib

__all__ = ["DeviceError", "ffi", "init", "lib"]


class DeviceError(RuntimeError):
    """This machine lacks the device that the wheel was built for."""


def init(*, allow_cpu: bool = False) -> list[str]:
    """Load the backends, and return the names of their devices.

    A GPU wheel that finds no GPU raises DeviceError unless `allow_cpu`, as llama.cpp would take the CPU in silence.
    """
    kinds = _load_devices()
    if lib.GGML_BACKEND_DEVICE_TYPE_CPU not in kinds.values():
        raise DeviceError(f"no CPU backend in {LIB_DIR} runs here. For an older CPU, build with `-o cpu=all`.")
    has_gpu = set(kinds.values()) - {lib.GGML_BACKEND_DEVICE_TYPE_CPU, lib.GGML_BACKEND_DEVICE_TYPE_ACCEL}
    if BUILD_INFO["gpu_backends"] and not has_gpu and not allow_cpu:
        problems = "".join(f"\n  {name}: {_problem(name)}" for name in BUILD_INFO["gpu_backends"])
        raise DeviceError(f"this {BUILD_INFO['target']} wheel has no GPU to run on:{problems}")
    lib.llama_backend_init()
    return list(kinds)


@functools.cache
def _load_devices() -> dict[str, int]:
    """Return each device's name with its kind."""
    lib.ggml_backend_load_all_from_path(os.fsencode(LIB_DIR))
    devices = map(lib.ggml_backend_dev_get, range(lib.ggml_backend_dev_count()))
    return {ffi.string(lib.ggml_backend_dev_name(each)).decode(): lib.ggml_backend_dev_type(each) for each in devices}


def _problem(backend: str) -> str:
    """Say why a backend has no device. ggml passes in silence over a module that does not load."""
    driver = BUILD_INFO["gpu_backends"][backend]
    try:
        for library in filter(None, [driver, *LIB_DIR.glob(f"libggml-{backend}.*")]):
            ctypes.CDLL(str(library))
    except OSError as error:
        return str(error)
    return "it found no GPU"
