"""Where a hunk applied, and what else there is to say of a patch that applies.

They stand apart so that an apply with nothing to do need not load the applier.
"""

from dataclasses import dataclass

_REFRESH = "Check the result. `patchq refresh` then rewrites the patch so that it has one meaning."


@dataclass(frozen=True)
class Offset:
    """A hunk that applied `offset` lines away from where its header puts it."""

    file: str
    line: int
    path: str
    offset: int


@dataclass(frozen=True)
class Fuzzed:
    """A hunk that applied at line `at` of its file only without `fuzz` lines of context at either end."""

    file: str
    line: int
    path: str
    at: int
    fuzz: int


@dataclass(frozen=True)
class Note:
    """Something in a patch that could be meant otherwise than it was taken."""

    file: str
    line: int
    message: str
    remedy: str = _REFRESH

    @property
    def is_cured_by_refresh(self) -> bool:
        return self.remedy == _REFRESH
