"""The step that is being carried out, and those that `undo` can take back.

A step is a folder: step.json, and each file's content before and after it, named by its hash. It is written as the
journal before anything else changes, and renamed into the history once everything has.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from patchq.config import Project
from patchq.config.pin import Upstream
from patchq.files import content_of
from patchq.json_state import read_state, write_state
from patchq.stack.replay.model import Rewrite, Step
from patchq.stack.transaction.journal import journal_of
from patchq.stack.writeback.project_file import Contents, ProjectFile, read_project_file, with_data

MAX_STEPS = 50


def digest(data: bytes | None) -> str:
    return "" if data is None else hashlib.sha256(data).hexdigest()


def rewrite_of(root: Path, path: Path, before: ProjectFile | None, after: ProjectFile | None) -> Rewrite:
    hashes = [digest(file.data) if file else "" for file in (before, after)]
    modes = [file.mode if file else 0 for file in (before, after)]
    return Rewrite(os.path.relpath(path, root), hashes[0], hashes[1], modes[0], modes[1])


def changed_since(root: Path, step: Step) -> list[str]:
    """Return the step's files that are now neither as it found them nor as it leaves them."""
    return [
        rewrite.path
        for rewrite in step.rewrites
        if not _is_as(root / rewrite.path, rewrite.before, rewrite.before_mode)
        and not _is_as(root / rewrite.path, rewrite.after, rewrite.after_mode)
    ]


def _is_as(path: Path, hash_: str, mode: int) -> bool:
    """Whether a file has this content and the owner's permissions. A checkout gives the others by the umask."""
    file = read_project_file(path)
    if file is None or not hash_:
        return file is None and not hash_
    if not mode:
        return digest(content_of(path)) == hash_
    return digest(file.data) == hash_ and (file.mode ^ mode) & ~0o077 == 0


def stored_version(folder: Path, path: Path, hash_: str, mode: int) -> Contents:
    """Return the change that gives a file one of the versions in a step's folder."""
    if not hash_:
        return {path: None}
    data = (folder / hash_).read_bytes()
    return {path: ProjectFile(data, mode)} if mode else with_data(path, data)


def read_step(folder: Path) -> Step | None:
    """Read a stored step, or return None if any part of it is damaged."""
    if (step := read_state(folder / "step.json", Step)) is None:
        return None
    hashes = (hash_ for rewrite in step.rewrites for hash_ in (rewrite.before, rewrite.after) if hash_)
    return step if all(digest(content_of(folder / hash_)) == hash_ for hash_ in hashes) else None


class History:
    def __init__(self, project: Project) -> None:
        self.journal = journal_of(project)
        self._root = self.journal.parent

    def numbers(self) -> list[int]:
        """List the steps' numbers, the newest first."""
        return sorted((int(path.name) for path in self._root.glob("*") if path.name.isdecimal()), reverse=True)

    def next_number(self) -> int:
        return max(self.numbers(), default=0) + 1

    def folder(self, number: int) -> Path:
        return self._root / str(number)

    def begin(self, step: Step, contents: Iterable[bytes]) -> None:
        partial = self._root / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        for data in contents:
            (partial / digest(data)).write_bytes(data)
        write_state(partial / "step.json", step)
        partial.rename(self.journal)

    def end(self, step: Step) -> None:
        if step.undoes:
            self.discard(self.folder(step.undoes))
        if step.is_undoable:
            self.journal.rename(self.folder(self.next_number()))
        else:
            self.discard(self.journal)
        for number in self.numbers()[MAX_STEPS:]:
            self.discard(self.folder(number))

    def discard(self, folder: Path) -> None:
        """Remove a step's folder. It is renamed first, so that no half of it can be taken for a step."""
        trash = self._root / "trash"
        shutil.rmtree(trash, ignore_errors=True)
        if folder.exists():
            shutil.rmtree(folder.rename(trash))


def previous_pin(project: Project) -> Upstream | None:
    """Return the pin before the last rebase that has not been undone."""
    history = History(project)
    steps = (read_state(history.folder(number) / "step.json", Step) for number in history.numbers())
    return next((step.old_pin for step in steps if step and step.old_pin), None)
