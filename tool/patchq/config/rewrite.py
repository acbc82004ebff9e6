"""Change patchq.toml, keeping its comments, layout and line ends."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import tomlkit
from tomlkit.items import AoT, InlineTable, Table

from patchq.config.pin import OtherPlace, Queue, Upstream
from patchq.urls import without_credentials

# tomlkit takes the comments above a table for the end of the table before it. So a table is removed by leaving only
# this key in it, and then cutting the key and the header out of the text.
_REMOVED = "patchq-removes-this-table"
_REMOVED_TABLE = re.compile(rf"^[ \t]*\[.*\n((?:[ \t]*(?:#.*)?\n)*)[ \t]*{_REMOVED} = true\n?", re.MULTILINE)


class Settings:
    """The text of a patchq.toml."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.removed: list[str] = []  # as TOML, what the changes have taken out

    @classmethod
    def new(cls, upstream: Upstream, queue: Queue, preset: str = "") -> "Settings":
        settings = cls(tomlkit.dumps(_set({"preset": preset}) | {"upstream": _set({"git": upstream.git})}).encode())
        settings.set_pin(upstream)
        if upstream.also_in:
            settings.data = settings.data.rstrip() + b"\n\n" + places_as_toml(upstream.also_in).encode()
        settings.data = settings.data.rstrip() + b"\n\n" + tomlkit.dumps({"queue": _set(asdict(queue))}).encode()
        return settings

    def set_pin(self, upstream: Upstream) -> None:
        with self._document() as document:
            table = document["upstream"]
            _update(table, {"commit": upstream.commit, "tree": upstream.tree, "rev": upstream.rev})
            wanted = [
                {key: getattr(archive, key) for key in ("pypi", "url", "path", "sha256", "subdir")}
                for archive in upstream.archives
            ]
            present = table.get("archives")
            hashes = {archive.sha256 for archive in upstream.archives}
            gone = [archive.unwrap() for archive in present or () if archive["sha256"].lower() not in hashes]
            if gone:
                self.removed.append(without_credentials(tomlkit.dumps({"upstream": {"archives": gone}})))
            if not isinstance(present, AoT):
                _update(table, {"archives": [_set(values) for values in wanted]})
                return
            # An added table goes in front, as the comments that follow the last one are those of the next table.
            for _ in wanted[len(present) :]:
                present.insert(0, tomlkit.table().add(tomlkit.nl()))
            for index, archive in enumerate(present):
                if index < len(wanted):
                    _update(archive, wanted[index])
                else:
                    _remove(archive)

    def follow_patches(self, rename: Callable[[str], str | None]) -> None:
        """Update each reference to a patch. `rename` gives its new form, or None if that patch is gone."""
        with self._document() as document:
            tables = document.get("patches", {})
            moved = {}
            for key, table in list(tables.items()):
                new = rename(key)
                if new is None:
                    self.removed.append(tomlkit.dumps({"patches": {key: table.unwrap()}}))
                    if isinstance(table, Table) and not table.is_super_table():
                        _remove(table)
                    else:
                        tables.pop(key)
                    continue
                old = table.get("depends")
                if isinstance(old, list):
                    gone = [str(name) for name in old if rename(name) is None]
                    if gone:
                        self.removed.append(tomlkit.dumps({"patches": {key: {"depends": gone}}}))
                    _update(table, {"depends": list(filter(None, map(rename, old)))})
                if new != key:
                    moved[new] = tables.pop(key)
            for key, table in moved.items():
                tables[key] = table

    def set_for_patch(self, reference: str, values: dict[str, Any]) -> None:
        """Set keys of a patch's table, but for those whose value is empty. A new table goes to the end of the file."""
        with self._document() as document:
            tables = document.get("patches")
            is_new = tables is None or (reference not in tables and not isinstance(tables, InlineTable))
            if not is_new:
                _update(tables.setdefault(reference, tomlkit.inline_table()), _set(values))
        if is_new:
            end = b"\r\n" if b"\r\n" in self.data else b"\n"
            table = tomlkit.dumps({"patches": {reference: _set(values)}}).encode()
            self.data = self.data.rstrip() + end * 2 + table.replace(b"\n", end)

    def add_patch_table(self, key: str, source: "Settings") -> None:
        """Copy a table under [patches] from another version of the file."""
        with source._document() as theirs, self._document() as document:
            document.setdefault("patches", tomlkit.table(is_super_table=True))[key] = theirs["patches"][key].unwrap()

    @contextmanager
    def _document(self) -> Iterator[Any]:
        text = self.data.decode()
        before = text.removeprefix("\ufeff").replace("\r\n", "\n")
        document = tomlkit.parse(before)
        yield document
        after = _REMOVED_TABLE.sub(lambda match: match[1].lstrip("\n"), document.as_string())
        if after != before:
            if "\r\n" in text:
                after = after.replace("\n", "\r\n")
            self.data = after.encode("utf-8-sig" if text.startswith("\ufeff") else "utf-8")


def places_as_toml(places: list[OtherPlace]) -> str:
    tables = [_set(asdict(place)) for place in places]
    for table in (table for table in tables if "'" not in table.get("match", "'")):
        table["match"] = tomlkit.string(table["match"], literal=True)
    return tomlkit.dumps({"upstream": {"also_in": tables}})


def _set(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}


def _update(table: Any, values: dict[str, Any]) -> None:
    for key, value in values.items():
        if not value:
            table.pop(key, None)
        elif table.get(key) != value:
            table[key] = value


def _remove(table: Any) -> None:
    for key in list(table):
        del table[key]
    table[_REMOVED] = True
