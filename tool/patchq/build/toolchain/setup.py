"""Install what a target needs: by its own commands, and from the kits that its tools name."""

import os
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from patchq.build.options import Options
from patchq.build.toolchain.kits import Kit, kit_named
from patchq.build.toolchain.probe import fill_for_shell, toolchain_folder
from patchq.build.toolchain.tools import Toolchain, discover
from patchq.config import Project
from patchq.errors import MachineError, UsageError, WouldLoseWorkError
from patchq.files import content_of, locked, write_whole
from patchq.git import user_environment
from patchq.listing import remove
from patchq.process import log_lines, run_logged
from patchq.reporter import Reporter

# For a machine with no conda. py-rattler is the conda project's own library.
_RATTLER = "py-rattler>=0.30,<0.31"
_INSTALL_WITH_RATTLER = """
import asyncio, sys
from rattler import VirtualPackage, install, solve
records = asyncio.run(solve(["conda-forge"], sys.argv[2:], virtual_packages=VirtualPackage.detect()))
asyncio.run(install(records, sys.argv[1], show_progress=False))
"""
_MARKER = ".made-by-patchq-setup"
_PIP = [sys.executable, "-m", "pip", "install", "--no-input", "--no-user", "--ignore-installed", "--progress-bar=raw"]


def set_up(project: Project, options: Options, cuda_release: str, reporter: Reporter) -> list[str]:
    """Return the commands that were run and the folders that were filled. Raise if a tool is still missing."""
    toolchain = discover(project, options)
    if cuda_release and not any(toolchain.table.tools[name].kit == "cuda" for name in toolchain.found):
        raise UsageError(f"--release chooses a CUDA toolkit, which the target {options.target} does not use")
    if toolchain.wrong_system:
        toolchain.require()

    commands = _own_commands(toolchain)
    for command in commands:
        reporter.step(f"Running {command}")
        _run(["bash", "-ec", command], project.root, project.scratch() / "setup.log", reporter)

    kits = _due_kits(discover(project, options), cuda_release)
    folders = [str(install_kit(kit, toolchain_folder(), reporter)) for kit in kits]

    discover(project, options).require(after_setup=True)
    return commands + folders


def _own_commands(toolchain: Toolchain) -> list[str]:
    """Return the target's `setup`, and the `install` of each missing tool that an option calls for."""
    missing = [toolchain.table.tools[name] for name in toolchain.missing]
    commands = [toolchain.table.setup, *(tool.install for tool in missing if tool.option)]
    return [fill_for_shell(command, toolchain.placeholders) for command in dict.fromkeys(commands) if command]


def _due_kits(toolchain: Toolchain, cuda_release: str) -> list[Kit]:
    """Return the kits of missing tools, and those whose install was cut off. Of two for one folder the later counts."""
    kits: dict[str, Kit] = {}
    due = set()
    for name in toolchain.found:
        kit_name = toolchain.table.tools[name].kit
        if not kit_name:
            continue
        kit = kit_named(kit_name, toolchain, cuda_release)
        kits[kit.folder] = kit
        folder = toolchain_folder() / kit.folder
        is_cut_off = content_of(_record(folder)) == b"" and _may_replace(folder)
        would_be_found = name in toolchain.missing and not toolchain.variable_that_hides(name)
        if would_be_found or is_cut_off or (cuda_release and kit_name == "cuda"):
            due.add(kit.folder)
    return [kit for folder, kit in kits.items() if folder in due]


def _record(folder: Path) -> Path:
    """Return the file that lists a kit's packages. It is empty until the install is done."""
    return folder.with_name(f"{folder.name}.patchq")


def _may_replace(folder: Path) -> bool:
    """Whether nothing of the user's is there. The marker is inside, so that it goes wherever the folder goes."""
    if not folder.is_dir():
        return not os.path.lexists(folder)
    return (folder / _MARKER).exists() or not any(folder.iterdir())


def install_kit(kit: Kit, parent: Path, reporter: Reporter) -> Path:
    """Make the kit's folder anew, and return it. If that fails, an earlier one is put back."""
    if platform.system() != "Linux" or platform.machine() not in kit.machines:
        raise MachineError(f"patchq can install {kit.folder} only on Linux, for {' or '.join(kit.machines)}")
    folder = parent / kit.folder
    record = _record(folder)
    parent.mkdir(parents=True, exist_ok=True)
    with locked(parent / "setup.lock", str(parent), reporter):
        last = content_of(record)
        if not _may_replace(folder):
            hint = "Move it away, or set PATCHQ_TOOLCHAINS to another folder."
            raise WouldLoseWorkError(f"{folder} is in the way, and `patchq setup` did not make it", hint=hint)
        packages = " ".join(kit.conda + kit.pip)
        reporter.step(f"Installing {packages} into {folder}")
        earlier = parent / f"{kit.folder}.patchq-earlier"
        remove(earlier)
        write_whole(record, b"")
        if folder.exists():
            folder.rename(earlier)
        try:
            folder.mkdir()
            (folder / _MARKER).touch()
            _fill(kit, folder, reporter)
        except BaseException:
            remove(folder)
            if last and earlier.exists():
                earlier.rename(folder)
                write_whole(record, last)
            else:
                record.unlink()
            raise
        write_whole(record, f"{packages}\n".encode())
        remove(earlier)
    return folder


def _fill(kit: Kit, folder: Path, reporter: Reporter) -> None:
    """Install the packages. The user's own conda has their mirrors, so it is used if there is one."""
    parent = folder.parent
    log = parent / "setup.log"
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if kit.pip:
        _run([*_PIP, kit.pip_layout, str(folder), *kit.pip], parent, log, reporter)
    elif conda:
        # `create` takes no folder that has files. This one file makes it an empty environment.
        (folder / "conda-meta").mkdir()
        (folder / "conda-meta/history").touch()
        install = [conda, "install", "--yes", "--override-channels", "--channel", "conda-forge"]
        _run([*install, "--prefix", str(folder), *kit.conda], parent, log, reporter)
    else:
        with tempfile.TemporaryDirectory() as library:
            _run([*_PIP, "--target", library, _RATTLER], parent, log, reporter)
            command = [sys.executable, "-c", _INSTALL_WITH_RATTLER, str(folder), *kit.conda]
            _run(command, parent, log, reporter, {"PYTHONPATH": library})
    if kit.mend:
        kit.mend(folder)


def _run(command: list[str], cwd: Path, log: Path, reporter: Reporter, env: Mapping[str, str] | None = None) -> None:
    """Run one installer, and follow pip's downloads and conda's packages."""
    linked = []

    def follow(line: str) -> None:
        if match := re.fullmatch(r"Progress (\d+) of (\d+)", line):
            reporter.progress(int(match[1]), int(match[2]), "bytes")
            return
        reporter.output(line)
        if line.startswith("Linking "):
            linked.append(line)
            reporter.progress(len(linked), 0, "packages")

    log.unlink(missing_ok=True)
    if run_logged(command, cwd=cwd, env={**user_environment(), **(env or {})}, log=log, on_line=follow):
        detail = "\n".join(line[:300] for line in log_lines(log)[-12:])
        raise MachineError("the install failed:", detail=detail, hint=f"The whole log is {log}.")
