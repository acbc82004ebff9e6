"""The step that is being carried out, and those that `undo` can take back.

A step is a folder: step.json, and each file's content before and after it, named by its hash. It is written as the
journal before anything else changes, and renamed into the history once everything has.
"""

import shutil
from collections.abc import Iterable
from pathlib import Path

from patchq.config import Project
from patchq.config.pin import Upstream
from patchq.files import content_of
from patchq.json_state import read_state, write_state
from patchq.stack.transaction.journal import journal_in
from patchq.stack.transaction.rewrites import digest
from patchq.stack.transaction.step import Step

MAX_STEPS = 50


def read_step(folder: Path) -> Step | None:
    """Read a stored step, or return None if any part of it is damaged."""
    step = read_state(folder / "step.json", Step)
    if step is None:
        return None
    hashes = (hash_ for rewrite in step.rewrites for hash_ in (rewrite.before, rewrite.after) if hash_)
    if all(digest(content_of(folder / hash_)) == hash_ for hash_ in hashes):
        return step
    return None


class History:
    def __init__(self, root: Path) -> None:
        self.journal = journal_in(root)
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
    history = History(project.root)
    steps = (read_state(history.folder(number) / "step.json", Step) for number in history.numbers())
    return next((step.old_pin for step in steps if step and step.old_pin), None)
