"""Presets: settings for a kind of upstream, which ship with the tool as NAME.toml in this folder.

A preset has the tables of a patchq.toml, and under `fits` the files by which `init` knows such an upstream.
Its other files, such as a wheel project, are in the folder NAME.
"""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from patchq.config.values import require
from patchq.errors import suggest

_FOLDER = Path(__file__).parent
_OFF: tuple[object, ...] = ("", [])
# A file that gives one of these keys takes those others away from the same table of the preset.
_DISPLACED = {
    "project": ["command"],
    "command": ["project", "repair", "incremental"],
    "program": ["file"],
    "file": ["program"],
    "install": ["kit"],
}


def preset_names() -> list[str]:
    return sorted(file.stem for file in _FOLDER.glob("*.toml"))


def preset_folder(name: str) -> Path:
    return _FOLDER.resolve() / name


def with_preset(tables: dict[str, Any]) -> dict[str, Any]:
    """Return the tables of a patchq.toml, filled in from the preset that it names."""
    for name, table in tables.items():
        is_misplaced = isinstance(table, dict) and isinstance(table.get("preset"), str)
        require(not is_misplaced, f"`preset` is inside [{name}]", "Move it to the top of the file, above every table.")
    name = tables.get("preset", "")
    require(isinstance(name, str), f"`preset` must be a string, not {name!r}")
    if not name:
        return tables
    preset = _read(name)
    del preset["fits"]
    if "targets" in preset and isinstance(tables.get("targets"), dict):
        _check_targets(preset["targets"], tables["targets"])
    return _merge(preset, tables)


def _check_targets(known: dict[str, Any], own: dict[str, Any]) -> None:
    """Refuse a mistyped name, which would become a target with a wheel job and no backend."""
    require(own.get("cpu") not in _OFF, "the target cpu cannot be turned off")
    for name, table in own.items():
        require(
            name in known or (isinstance(table, dict) and "extends" in table),
            f"`targets.{name}`: the preset has no such target",
            f'{suggest(name, known)} A target of your own needs `extends`, which may be "".',
        )


def backend_defines(name: str) -> set[str]:
    """Return the CMake variables by which the preset's other targets differ from `cpu`."""
    targets = _read(name).get("targets", {}) if name else {}
    return {define for target, table in targets.items() if target != "cpu" for define in table.get("defines", {})}


def fitting_preset(has_file: Callable[[str], bool]) -> str:
    """Return the preset for an upstream that has these files, or "". Of several, the most particular one wins."""
    signs = {name: _read(name)["fits"] for name in preset_names()}
    fitting = [name for name, files in signs.items() if all(map(has_file, files))]
    return max(fitting, key=lambda name: len(signs[name]), default="")


def _read(name: str) -> dict[str, Any]:
    require(name in preset_names(), f"there is no preset `{name}`", suggest(name, preset_names()))
    return tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))


def _merge(preset: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Merge tables key by key, at any depth. Any other value of the file's, a list too, replaces the preset's."""
    excluded = {other for key, others in _DISPLACED.items() if own.get(key) for other in others}
    merged = {key: value for key, value in preset.items() if key not in excluded}
    for key, value in own.items():
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = _merge(merged[key], value)
        elif value in _OFF and isinstance(merged.get(key), dict):
            del merged[key]
        else:
            merged[key] = value
    return merged
