"""Where the tests' models go: on the wheel's own kind of device, or nowhere."""

import logging
import os
import re

import pytest

from patchq_engine import DeviceError, Model, build_info

INFO = build_info()
GPUS = [device.name for device in INFO.devices if device.kind == "gpu"]
IS_GPU_WHEEL = len(INFO.backends) > 1
DEVICE = GPUS[0] if GPUS else None if IS_GPU_WHEEL else "CPU"

cpu_only = pytest.mark.skipif(IS_GPU_WHEEL, reason="only the CPU backend can be aborted")


class _Lines(logging.Handler):
    def __init__(self):
        super().__init__()
        self.text = ""

    def emit(self, record):
        self.text += record.getMessage() + "\n"


def assert_on_device(log):
    """By the engine's own account: every layer was assigned to the device, and weights are in its memory."""
    assert set(re.findall(r"layer +\d+ assigned to device (\w+)", log)) == {DEVICE}
    sizes = re.findall(rf"{DEVICE}(?:_Mapped)? model buffer size = +([\d.]+)", log)
    assert sum(map(float, sizes)) > 0


def load_on_device(path):
    assert INFO.target == os.environ.get("PATCHQ_TARGET", INFO.target), "another target's wheel is installed"
    logger, lines = logging.getLogger("patchq_engine"), _Lines()
    level = logger.level
    logger.addHandler(lines)
    logger.setLevel(logging.DEBUG)
    try:
        model = Model(path, device=DEVICE)
    except DeviceError:
        if INFO.target == "vulkan" and os.environ.get("GGML_VK_VISIBLE_DEVICES"):
            raise  # a device was named, as `-o lavapipe` does, so a run that skips every test must not pass
        pytest.skip(f"no {INFO.target} device: {INFO.backends[0].problem}")
    finally:
        logger.removeHandler(lines)
        logger.setLevel(level)
    assert_on_device(lines.text)
    return model
