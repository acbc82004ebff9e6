"""Repair a wheel, or keep it for this machine alone where no manylinux tag fits it."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

from patchq.build.runner import run_step
from patchq.build.wheel.steps import WheelSteps, arguments
from patchq.build.workspace import Workspace
from patchq.errors import BuildError, MachineError
from patchq.process import log_lines

_PRINT_POLICIES = "import pkgutil; print(pkgutil.get_data('auditwheel.policy', 'manylinux-policy.json'))"
_MEANING = (
    "It is tagged linux_*: it is for this machine and systems like it, pip cannot check that another has the libraries "
    "that it needs, and PyPI does not take it. For a wheel to hand out, build against an older glibc; `patchq doctor` "
    "shows if the target has an option for that."
)


def warn_of_new_glibc(workspace: Workspace) -> None:
    """Say, before anything is compiled, if this system's glibc is newer than every tag that auditwheel has."""
    library, version = platform.libc_ver()
    if library != "glibc" or _demanded_tag(workspace):
        return
    command = [str(workspace.environment.python), "-c", _PRINT_POLICIES]
    policies = subprocess.run(command, capture_output=True, text=True, env=workspace.variables()).stdout
    known = [int(minor) for minor in re.findall(r"manylinux_2_(\d+)", policies)]
    if known and int(version.split(".")[1]) > max(known):
        workspace.reporter.warn(
            f"this system has glibc {version}, and manylinux tags end at 2.{max(known)}. "
            "The wheel will be built, but may be for systems like this one only."
        )


def repair(workspace: Workspace, steps: WheelSteps) -> bool:
    """Return whether the wheel was repaired. If not, it goes on as it was built, unless a tag was demanded."""
    start = len(log_lines(workspace.log))
    try:
        run_step(workspace, arguments(steps.repair), steps.stage)
    except BuildError:
        said = [line for line in log_lines(workspace.log)[start:] if line.strip()][-1][:500]
        if workspace.toolchain.system != "linux" or _demanded_tag(workspace):
            hint = f"The toolchain or this machine's libraries are the cause. The whole log is {workspace.log}."
            raise MachineError("the wheel was built, but cannot be repaired:", detail=said, hint=hint) from None
        workspace.reporter.warn(f"the wheel cannot get a manylinux tag. {_MEANING}\n  {said}")
        shutil.rmtree(steps.stage / "repair", ignore_errors=True)
        (steps.stage / "build").rename(steps.stage / "repair")
        return False
    return True


def _demanded_tag(workspace: Workspace) -> str:
    return workspace.variables().get("AUDITWHEEL_PLAT", "")


def drop_build_paths(workspace: Workspace, root: Path) -> None:
    """Remove the build machine's folders from each library's search path, which auditwheel may leave there."""
    env = workspace.variables()
    for path in filter(_is_elf, sorted(root.rglob("*"))):
        printed = subprocess.run(["patchelf", "--print-rpath", path], capture_output=True, env=env).stdout
        entries = os.fsdecode(printed).strip()  # empty for a static program, too
        kept = ":".join(entry for entry in entries.split(":") if entry.startswith(("$ORIGIN", "${ORIGIN}")))
        if kept != entries:
            change = ["--force-rpath", "--set-rpath", kept] if kept else ["--remove-rpath"]
            run_step(workspace, ["patchelf", *change, str(path)], root)


def _is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"
