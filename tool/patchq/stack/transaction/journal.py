"""Where the journal is. It stands apart so that an apply with nothing to do need not load the history."""

from enum import Enum, auto
from pathlib import Path

from patchq.config import Project


class Unfinished(Enum):
    """What to do about a step that was cut off. Each first tries to finish it."""

    FINISH = auto()
    OVERRULE = auto()  # pass over files that have changed since, and give it up if it still cannot be finished
    GIVE_UP = auto()  # if it cannot be finished


def journal_of(project: Project) -> Path:
    """Return the journal's folder. It exists only while a step is being carried out, or after one was cut off."""
    return project.root / ".patchq" / "history" / "journal"
