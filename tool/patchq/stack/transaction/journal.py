"""The project's lock and its journal's place. An apply with nothing to do needs no more of the transaction."""

from contextlib import AbstractContextManager
from enum import Enum, auto
from pathlib import Path

from patchq.config import Project
from patchq.files import locked
from patchq.reporter import Reporter


class Unfinished(Enum):
    """What to do about a step that was cut off. Each first tries to finish it."""

    FINISH = auto()
    OVERRULE = auto()  # pass over files that have changed since, and give it up if it still cannot be finished
    GIVE_UP = auto()  # if it cannot be finished


def journal_in(root: Path) -> Path:
    """Return the journal's folder. It exists only while a step is being carried out, or after one was cut off."""
    return root / ".patchq" / "history" / "journal"


def exclusive(project: Project, reporter: Reporter) -> AbstractContextManager[None]:
    """Wait for the project's lock and hold it. The pin and the series may have changed on the way in."""
    return locked(project.scratch() / "apply.lock", str(project.worktree), reporter)
