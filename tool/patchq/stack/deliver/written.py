"""The record of what `source --into` last wrote to a folder, which tells its own files from the user's."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from patchq.config import Project
from patchq.enclosing import is_repository, top_folder
from patchq.errors import DamagedStateError
from patchq.json_state import decode, encode
from patchq.readings import read_input
from patchq.stack.transaction.repositories import git_dir_of
from patchq.stack.writeback.project_file import Contents, new_file
from patchq.urls import without_credentials

NAME = ".patchq-into.json"


@dataclass(frozen=True)
class Written:
    """It holds files and not a tree's id, as the work tree may be made anew."""

    commit: str
    files: dict[str, str]  # each file's id, by its path
    converted: dict[str, str] = field(default_factory=dict)  # the id of the bytes on disk, where that is another
    owner: str = ""
    executable: list[str] | None = None  # None in a record that does not say
    others: dict[str, str] = field(default_factory=dict)  # a committed copy's files that no series gave, with ids


def by_path(files: dict[str, str]) -> dict[bytes, str]:
    return {os.fsencode(name): object_id for name, object_id in files.items()}


def by_name(files: dict[bytes, str]) -> dict[str, str]:
    return {os.fsdecode(path): object_id for path, object_id in sorted(files.items())}


def owner_of(project: Project) -> str:
    """Return what tells this project from another, and stays the same when it is moved or cloned."""
    place = project.root.relative_to(top_folder(project.root))
    return f"{without_credentials(project.config.upstream.git)} {place}"


class WrittenRecords:
    """Where a folder's record is. It goes with the folder, unless git would then commit it with a copy."""

    def __init__(self, project: Project, folder: Path, *, is_committed: bool) -> None:
        self._kept = project.scratch() / "into"
        self._by_name = self._kept / _file_name(os.path.relpath(folder, project.root))
        self._inside = folder / NAME
        if is_repository(folder):
            self._place = git_dir_of(folder) / NAME
        elif is_committed:
            self._place = self._by_name
        else:
            self._place = self._inside
        # A folder can change its kind. The last place is the one that format 1 was first stored in.
        self._places = [self._place, self._inside, self._by_name, self._kept / _file_name(str(folder))]

    def last(self) -> Written | None:
        found = [_read(place) for place in self._places]
        return next(filter(None, found), None)

    def of_other_folders(self) -> list[Written]:
        """Return the records that the project keeps. One may be of this folder, before it was moved."""
        return list(filter(None, map(_read, sorted(self._kept.glob("*.json")))))

    def change_to(self, written: Written) -> Contents:
        contents: Contents = {place: None for place in self._places if place.exists()}
        contents[self._place] = new_file(encode(written))
        return contents


def _file_name(folder: str) -> str:
    return f"{hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]}.json"


def _read(place: Path) -> Written | None:
    with suppress(FileNotFoundError, DamagedStateError):
        return decode(read_input(place), Written, place)
    return None
