"""What this wheel was built from, and the devices that it finds."""

from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from patchq_engine._recorded import RECORDED
from patchq_engine.devices import Backend, Device, backends, devices
from patchq_engine.raw import INCLUDE_DIR, LIB_DIR


@dataclass(frozen=True)
class BuildInfo:
    """What the wheel was built from, and the devices that it finds on this machine."""

    version: str
    target: str
    components: list[str]
    upstream: str | None  # the pinned commit
    tree: str | None  # the id of the patched tree that was compiled
    dirty: bool  # whether that tree had edits that are in no patch
    patches: list[str]
    devices: list[Device]
    backends: list[Backend]
    lib_dir: Path
    include_dir: Path
    rev: str | None = None  # the tag or branch by which the commit was pinned


def build_info() -> BuildInfo:
    """Describe the installed wheel, as `python -m patchq_engine info` does."""
    return BuildInfo(
        metadata.version("patchq-engine"),
        **{key: value for key, value in RECORDED.items() if key != "gpu_backends"},
        devices=devices(),
        backends=backends(),
        lib_dir=LIB_DIR,
        include_dir=INCLUDE_DIR,
    )
