"""Where a hunk applied. It stands apart so that an apply with nothing to do need not load the applier."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Offset:
    """A hunk that applied `offset` lines away from where its header puts it."""

    file: str
    line: int
    path: str
    offset: int
