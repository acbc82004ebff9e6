"""Bring an installed wheel up to date with CMake alone, where only C and C++ sources have changed."""

import os
import re
import shutil
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from patchq.build.runner import run_step
from patchq.build.workspace import Workspace
from patchq.files import content_of
from patchq.listing import remove
from patchq.stack.store.objects import Store

SOURCES = (b".c", b".cc", b".cpp", b".cxx", b".cu", b".m", b".mm")
HEADERS = (b".h", b".hh", b".hpp", b".hxx", b".cuh", b".inl")
# scikit-build-core's settings that decide what is built and what goes into the wheel.
_SELECTS = re.compile(r"targets|components|force.include", re.IGNORECASE)


def only_sources_differ(store: Store, old: str, new: str) -> bool:
    """Whether two trees have the same files, and differ only in the text of C and C++ sources and headers."""
    for path in store.differences(old, new):
        before, after = store.leaf(old, path), store.leaf(new, path)
        if not (before and after and before[0] == after[0] and path.endswith(SOURCES + HEADERS)):
            return False
    return True


@dataclass(frozen=True)
class CMakeSteps:
    """What the build backend had CMake do."""

    cmake: str
    targets: list[str]
    components: list[str]
    folders: dict[Path, Path]  # each of the backend's temporary folders, with its place in the environment


def read_steps(workspace: Workspace) -> CMakeSteps | None:
    """Return the steps of the last build, or None where only the backend can tell what they are."""
    cache = os.fsdecode(content_of(workspace.build_dir / "CMakeCache.txt") or b"")
    values = dict(re.findall(r"^(\w+):\w+=(.*)", cache, re.MULTILINE))
    pyproject = workspace.project_folder() / "pyproject.toml"
    table = tomllib.loads(pyproject.read_text(encoding="utf-8")).get("tool", {}).get("scikit-build", {})
    build, install = dict(table.get("build", {})), dict(table.get("install", {}))
    targets, components = build.pop("targets", []), install.pop("components", [])
    others = [table | {"build": build, "install": install}, [name for name in os.environ if "SKBUILD" in name]]
    scheme = workspace.environment.scheme()
    names = {f"SKBUILD_{kind.upper()}_DIR": Path(scheme[kind]) for kind in ("platlib", "scripts", "data")}
    if _SELECTS.search(repr(others)) or "CMAKE_CONFIGURATION_TYPES" in values or not names.keys() <= values.keys():
        return None
    return CMakeSteps(values["CMAKE_COMMAND"], targets, components, {Path(values[k]): v for k, v in names.items()})


def rebuild(workspace: Workspace, steps: CMakeSteps, suspects: Iterable[bytes]) -> None:
    """Build, and replace the installed files. `suspects` are compiled first, as an error is likeliest there."""
    folder, stage = workspace.build_dir, workspace.folder / "stage"
    build = [steps.cmake, "--build", str(folder)]
    if objects := _objects_of(folder, suspects):
        run_step(workspace, [*build, "--target", *objects], folder)
    run_step(workspace, [*build, "--target", *steps.targets] if steps.targets else build, folder)
    remove(stage)
    try:
        for option in [["--component", name] for name in steps.components] or [[]]:
            run_step(workspace, [steps.cmake, "--install", str(folder), *option], folder, {"DESTDIR": str(stage)})
        for temporary, place in steps.folders.items():
            _replace_files(stage / temporary.relative_to("/"), place)
    finally:
        remove(stage)


def _objects_of(folder: Path, sources: Iterable[bytes]) -> list[str]:
    """Return the objects that ninja has made in this folder from sources of these names."""
    endings = tuple(b"/" + path.rpartition(b"/")[2] + b".o" for path in sources)
    rows = (line.split(b"\t") for line in (content_of(folder / ".ninja_log") or b"").splitlines())
    return sorted({os.fsdecode(row[3]) for row in rows if len(row) > 3 and row[3].endswith(endings)})


def _replace_files(staged: Path, place: Path) -> None:
    """Replace only the files that the wheel had. A script stays, as the installer has rewritten its first line."""
    for file in staged.rglob("*"):
        target = place / file.relative_to(staged)
        if file.is_file() and target.is_file():
            with file.open("rb") as stream:
                is_script = stream.read(8) == b"#!python"
            if not is_script:
                target.unlink()
                shutil.copy(file, target)
