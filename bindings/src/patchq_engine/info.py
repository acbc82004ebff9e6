"""What this wheel was built from, and the devices that it finds."""

import json
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from patchq_engine.raw import INCLUDE_DIR, LIB_DIR, ffi, lib


@dataclass(frozen=True)
class Device:
    name: str
    description: str


@dataclass(frozen=True)
class BuildInfo:
    version: str
    target: str
    components: list[str]
    upstream: str | None  # the pinned commit
    tree: str | None  # the id of the patched tree that was compiled
    dirty: bool  # whether that tree had edits that are in no patch
    patches: list[str]
    devices: list[Device]
    lib_dir: Path
    include_dir: Path


def build_info() -> BuildInfo:
    recorded = json.loads(Path(__file__).with_name("build-info.json").read_bytes())
    devices = [
        Device(*(ffi.string(text(device)).decode().strip() for text in _DEVICE_TEXTS))
        for device in map(lib.ggml_backend_dev_get, range(lib.ggml_backend_dev_count()))
    ]
    version = metadata.version("patchq-engine")
    return BuildInfo(version, **recorded, devices=devices, lib_dir=LIB_DIR, include_dir=INCLUDE_DIR)


_DEVICE_TEXTS = lib.ggml_backend_dev_name, lib.ggml_backend_dev_description
