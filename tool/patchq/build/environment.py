"""The Python environment in which one target is built and tested."""

import os
import shutil
import sys
import sysconfig
import venv
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from email.parser import BytesParser
from pathlib import Path

from patchq.errors import MachineError
from patchq.git import user_environment
from patchq.json_state import read_state, write_state
from patchq.listing import Listing, list_folder, remove, restore
from patchq.process import log_lines, run_logged
from patchq.reporter import Reporter


@dataclass(frozen=True)
class _Installed:
    identity: list[str]
    requirements: list[str] = field(default_factory=list)
    wheel: str = ""


@dataclass(frozen=True)
class _Contents:
    purpose: str
    installed: _Installed
    files: Listing


class Environment:
    """A virtual environment in `folder`, or, if not `isolated`, the one that patchq runs in."""

    def __init__(self, folder: Path, isolated: bool, reporter: Reporter) -> None:
        self.isolated = isolated
        self.root = folder / "env"
        self.listing = folder / "env.json"
        self._purpose = ""  # set while installs are listed, for `reset`
        self._log = folder / "pip.log"
        self._stamp = self.root / "patchq.json"
        self._reporter = reporter
        self._scripts = self.root / "bin" if isolated else Path(sysconfig.get_path("scripts"))
        self.python = self._scripts / "python" if isolated else Path(sys.executable)
        # A virtual environment stops working when it is moved, or when its interpreter goes.
        self._identity = [str(self.root), str(Path(sys.executable).resolve())]

    def variables(self) -> dict[str, str]:
        env = user_environment()
        env["PATH"] = f"{self._scripts}{os.pathsep}{env.get('PATH', os.defpath)}"
        if self.isolated:
            env["VIRTUAL_ENV"] = str(self.root)
            for name in ("PYTHONHOME", "PYTHONPATH"):
                env.pop(name, None)
        return env

    def reset(self, purpose: str) -> None:
        """Take out all but the requirements: the wheel, and whatever a build or a test has put there.

        The environment is removed if it was made for another `purpose`, or if a requirement's files have changed.
        """
        if not self.isolated:
            return
        self._purpose = purpose
        last = read_state(self.listing, _Contents)
        if last and last.purpose == purpose and restore(self.root, last.files, but=[self._stamp]):
            write_state(self._stamp, last.installed)
        else:
            self.listing.unlink(missing_ok=True)
            remove(self.root)

    def require(self, requirements: Iterable[str]) -> None:
        """Make the environment if need be, and install what it has not been asked for before."""
        if not self.isolated:
            return
        stamp = self._read_stamp()
        is_new = stamp.identity != self._identity or not self.python.exists()
        if is_new:
            shutil.rmtree(self.root, ignore_errors=True)
            venv.create(self.root, symlinks=True)
            stamp = _Installed(self._identity)
            write_state(self._stamp, stamp)
        wanted = sorted(set(requirements))
        if missing := [item for item in wanted if item not in stamp.requirements]:
            self._reporter.step(f"Installing {', '.join(missing)}")
            self._pip_install("--", *wanted)
            # A new requirement may have replaced what an old one on the same package installed.
            replaced = set(map(_name, missing))
            kept = [item for item in stamp.requirements if _name(item) not in replaced]
            write_state(self._stamp, replace(stamp, requirements=sorted({*kept, *wanted})))
        if self._purpose and (is_new or missing):
            files = list_folder(self.root, but=[self._stamp])
            write_state(self.listing, _Contents(self._purpose, self._read_stamp(), files))

    def install_wheel(self, wheel: Path, requirements: Iterable[str]) -> None:
        """Install the wheel under test, its dependencies, and `requirements`."""
        self.require([*_dependencies(wheel), *requirements])
        mark = f"{wheel.name} {wheel.stat().st_mtime_ns}"
        if self.isolated and self._read_stamp().wheel == mark:
            return
        self._reporter.step(f"Installing {wheel.name}")
        if self.isolated:
            write_state(self._stamp, replace(self._read_stamp(), wheel=""))
        self._pip_install("--force-reinstall", "--no-deps", "--no-index", "--no-compile", str(wheel))
        if self.isolated:
            write_state(self._stamp, replace(self._read_stamp(), wheel=mark))

    def unpack_wheel(self, wheel: Path, requirements: Iterable[str], mark: str) -> None:
        """Do as `install_wheel` does, but without pip, which takes over a second. `mark` is for `holds`."""
        if not self.isolated:
            self.install_wheel(wheel, requirements)
            return
        self.require([*_dependencies(wheel), *requirements])
        write_state(self._stamp, replace(self._read_stamp(), wheel=""))
        _unpack(wheel, self.scheme(), self.python)
        write_state(self._stamp, replace(self._read_stamp(), wheel=mark))

    def holds(self, mark: str) -> bool:
        """Whether the wheel that was last installed is the one with this mark."""
        stamp = self._read_stamp()
        return self.isolated and stamp.identity == self._identity and stamp.wheel == mark and self.python.exists()

    def scheme(self) -> dict[str, str]:
        """Return the virtual environment's folder for each kind of file in a wheel."""
        paths = sysconfig.get_paths("venv", dict.fromkeys(("base", "platbase"), str(self.root)))
        return paths | {"headers": str(self.root / "include")}

    def _read_stamp(self) -> _Installed:
        return read_state(self._stamp, _Installed) or _Installed([])

    def _pip_install(self, *args: str) -> None:
        """Install with patchq's own pip, so that a Python without ensurepip will do."""
        self._log.unlink(missing_ok=True)
        command = [sys.executable, "-m", "pip", "--python", str(self.python), "install", "--no-input", "--no-user"]
        cwd, follow = self._log.parent, self._reporter.output
        if run_logged([*command, *args], cwd=cwd, env=self.variables(), log=self._log, on_line=follow):
            raise MachineError(
                f"pip could not install into {self.python.parent.parent}:",
                detail="\n".join(line[:300] for line in log_lines(self._log)[-8:]),
                hint="Check the network and the requirements, or pass --no-isolation to use the current environment.",
            )


def _name(requirement: str) -> str:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return Requirement(requirement).name.lower()
    except InvalidRequirement:  # pip also takes paths and URLs
        return requirement


def _dependencies(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        name = next(
            name for name in archive.namelist() if name.count("/") == 1 and name.endswith(".dist-info/METADATA")
        )
        return [str(value) for value in BytesParser().parsebytes(archive.read(name)).get_all("Requires-Dist", [])]


def _unpack(wheel: Path, scheme: dict[str, str], python: Path) -> None:
    """Install a wheel's files in place of those of its last version. The imports are late, as only tests need them."""
    from importlib.metadata import Distribution

    import installer
    from installer.destinations import SchemeDictionaryDestination
    from installer.sources import WheelFile

    with WheelFile.open(wheel) as source:
        for old in list(Distribution.discover(name=source.distribution, path=[scheme["platlib"]])):
            _uninstall([Path(str(file.locate())) for file in old.files or ()], Path(str(old.locate_file(""))))
        destination = SchemeDictionaryDestination(scheme, str(python), "posix", overwrite_existing=True)
        try:
            installer.install(source, destination, {})
        except ValueError as error:
            raise MachineError(f"cannot install {wheel.name}: {error}") from None


def _uninstall(files: list[Path], site: Path) -> None:
    """Remove the files, their bytecode, and the folders that this leaves empty, which Python could still import."""
    for file in files:
        file.unlink(missing_ok=True)
    folders = {folder for file in files for folder in file.parents if site in folder.parents and ".." not in file.parts}
    for folder in sorted(folders, reverse=True):
        remove(folder / "__pycache__")
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
