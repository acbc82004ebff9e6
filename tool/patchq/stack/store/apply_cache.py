"""What each patch did the last time, so that one whose bytes and files are unchanged is not read or applied again."""

import os
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from patchq.errors import DamagedStateError
from patchq.files import write_whole
from patchq.json_state import decode, encode
from patchq.series.folder import PatchFile
from patchq.series.model import Author
from patchq.series.offset import Offset
from patchq.stack.store.entry import Entry
from patchq.stack.store.objects import Store
from patchq.stack.store.record import APPLIER_VERSION


class FileEffects(NamedTuple):
    """One commit of a patch. It follows from the patch file and what was `seen` of the tree, and from nothing else."""

    seen: dict[bytes, Entry]
    changes: dict[bytes, Entry]
    message: str
    author: Author
    offsets: list[Offset]

    def holds_for(self, store: Store, tree: str) -> bool:
        same = all(store.outline(tree, path) == entry for path, entry in self.seen.items())
        return same and all(store.has(entry[1]) for entry in self.changes.values() if entry)


@dataclass(frozen=True)
class _StoredEffects:
    patches: dict[str, Any]  # only those that are asked for are converted


class ApplyCache:
    """The effects of the last apply's patches. The file has zlib's checksum, and a damaged one counts as empty."""

    def __init__(self, git_dir: Path) -> None:
        self._path = git_dir / "patchq" / "memo"
        self._earlier: dict[str, list[Any]] = {}
        self._now: dict[str, list[Any]] = {}
        with suppress(FileNotFoundError, zlib.error, DamagedStateError):
            self._earlier = decode(zlib.decompress(self._path.read_bytes()), _StoredEffects, self._path).patches

    def recall(self, file: PatchFile) -> list[FileEffects]:
        return [
            FileEffects(
                _entries(seen), _entries(changes), message, Author(**author), [Offset(**item) for item in offsets]
            )
            for seen, changes, message, author, offsets in self._earlier.get(_key(file), [])
        ]

    def keep(self, file: PatchFile, effects: list[FileEffects]) -> None:
        self._now[_key(file)] = [[_named(seen), _named(changes), *rest] for seen, changes, *rest in effects]

    def save(self) -> None:
        write_whole(self._path, zlib.compress(encode(_StoredEffects(self._now)), 1))


def _key(file: PatchFile) -> str:
    return f"{APPLIER_VERSION} {file.strip} {file.digest} {file.file}"


def _named(entries: dict[bytes, Entry]) -> dict[str, Entry]:
    return {os.fsdecode(path): entry for path, entry in entries.items()}


def _entries(named: dict[str, Any]) -> dict[bytes, Entry]:
    return {os.fsencode(path): entry and tuple(entry) for path, entry in named.items()}
