"""Install a wheel's files into a virtual environment, in place of those of its last version."""

from importlib.metadata import Distribution
from pathlib import Path

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile

from patchq.errors import MachineError
from patchq.listing import remove


def unpack(wheel: Path, scheme: dict[str, str], python: Path) -> None:
    with WheelFile.open(wheel) as source:
        for old in list(Distribution.discover(name=source.distribution, path=[scheme["platlib"]])):
            _uninstall(old)
        destination = SchemeDictionaryDestination(scheme, str(python), "posix", overwrite_existing=True)
        try:
            installer.install(source, destination, {})
        except ValueError as error:
            raise MachineError(f"cannot install {wheel.name}: {error}") from None


def _uninstall(distribution: Distribution) -> None:
    """Remove its files, their bytecode, and the folders that this leaves empty, which Python could still import."""
    files = [Path(str(file.locate())) for file in distribution.files or ()]
    for file in files:
        file.unlink(missing_ok=True)
    site = Path(str(distribution.locate_file("")))
    folders = {folder for file in files for folder in file.parents if site in folder.parents and ".." not in file.parts}
    for folder in sorted(folders, reverse=True):
        remove(folder / "__pycache__")
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
