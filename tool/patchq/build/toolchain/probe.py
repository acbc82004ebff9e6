"""Look for a target's programs and files on this machine. Nothing is remembered from one command to the next."""

import glob
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from platformdirs import user_data_path

from patchq.config.build import Probe

_PLACEHOLDER = re.compile(r"\{([\w.-]+)\}")
_VARIABLE = re.compile(r"\$(\w+)")
_SECONDS = 30
_BYTES = 1 << 20


@dataclass(frozen=True)
class Found:
    path: Path
    version: str
    text: str = ""  # what the program printed, or the start of the file
    variable: str = ""  # by which the user chose this place

    @property
    def major(self) -> str:
        return self.version.partition(".")[0]

    def placeholders(self, name: str) -> dict[str, str]:
        major, minor = [*self.version.split("."), ""][:2]
        folders = {"dir": self.path.parent, "root": self.path.parent.parent}
        parts = folders | {"version": self.version, "major": major, "minor": minor}
        return {name: str(self.path)} | {f"{name}.{part}": str(value) for part, value in parts.items()}


def toolchain_folder() -> Path:
    """Return where `patchq setup` puts what it fetches."""
    return Path(os.environ.get("PATCHQ_TOOLCHAINS") or user_data_path("patchq") / "toolchains").absolute()


def fill(text: str, placeholders: Mapping[str, str]) -> str:
    """Fill in the placeholders. Braces around anything else stay as they are."""
    return _PLACEHOLDER.sub(lambda match: placeholders.get(match[1], match[0]), text)


def fill_for_shell(command: str, placeholders: Mapping[str, str]) -> str:
    """Fill in the placeholders as quoted words. The shell's own `${NAME}` stays as it is."""
    quoted = {name: shlex.quote(value) for name, value in placeholders.items()}
    return re.sub(rf"(?<!\$){_PLACEHOLDER.pattern}", lambda match: quoted.get(match[1], match[0]), command)


def find(probe: Probe, placeholders: Mapping[str, str], major: str = "") -> Found | None:
    """Return the first that is there, and has this major version if one is given."""
    for place in probe.program or probe.file:
        for path in _candidates(place, bool(probe.program), placeholders):
            found = _examine(probe, path)
            if found and major in ("", found.major):
                return replace(found, variable=next(iter(_VARIABLE.findall(place)), ""))
        if (named := _VARIABLE.fullmatch(place)) and os.environ.get(named[1]):
            return None  # the user chose this one, so another must not stand in for it
    return None


def _candidates(place: str, is_program: bool, placeholders: Mapping[str, str]) -> Iterator[Path]:
    """List the paths that a place may mean, the newest first where a wildcard stands for a version."""
    variables = {name: os.environ.get(name, "") for name in _VARIABLE.findall(place)}
    if not all(variables.values()):
        return
    if is_program and _VARIABLE.fullmatch(place):  # such as CXX, which may hold arguments too
        value = variables[place[1:]]
        names = [shutil.which(value) or shutil.which(re.split(r"\s", value.strip())[0])]
    elif is_program and "/" not in place:
        names = [shutil.which(place)]
    else:
        values = {f"${name}": value for name, value in variables.items()} | {"~": str(Path.home())}
        values |= {f"{{{name}}}": value for name, value in placeholders.items()}
        pattern = re.sub(r"^~|\$\w+|\{[\w.-]+\}", lambda match: glob.escape(values.get(match[0], match[0])), place)
        pattern = os.path.join(glob.escape(placeholders["project"]), pattern)  # noqa: PTH118
        names = [*sorted(glob.glob(pattern), key=_natural, reverse=True)]  # noqa: PTH207
    yield from (Path(name).absolute() for name in names if name and Path(name).is_file())


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _examine(probe: Probe, path: Path) -> Found | None:
    """Return None if the program does not run, or its text does not match. The groups of `match` are the version."""
    if not probe.match:
        return Found(path, "") if probe.file or os.access(path, os.X_OK) else None
    try:
        if probe.program:
            text = subprocess.check_output(
                [path, *probe.args], stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, timeout=_SECONDS
            )
        else:
            with path.open("rb") as file:
                text = file.read(_BYTES)
    except (OSError, subprocess.SubprocessError):
        return None
    match = re.search(probe.match, text.decode(errors="replace"))
    return Found(path, ".".join(filter(None, match.groups())), match.string) if match else None
