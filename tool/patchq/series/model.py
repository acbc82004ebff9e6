"""What a patch file says, whichever form it was written in."""

import hashlib
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from patchq.series.offset import Note

REGULAR = 0o100644
EXECUTABLE = 0o100755
SYMLINK = 0o120000
SUBMODULE = 0o160000


@dataclass(frozen=True)
class Blob:
    """A file of a tree. A symlink's data is its target."""

    mode: int
    data: bytes
    stored_as: str = field(default="", compare=False)  # its id, where git has this content already


def blob_id(data: bytes) -> str:
    """Return git's id for a file with this content, as `index` lines give it."""
    return hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()


@dataclass(frozen=True)
class Hunk:
    line: int  # of its header, in the patch file
    old_start: int
    new_start: int
    lines: tuple[bytes, ...]  # each begins with " ", "-" or "+", and ends as it does in the source file
    assumed: int = 0  # blank context lines at its end that the patch file lacks
    is_taken_out: bool = False  # it is placed as usual, and its old lines are put back once all have been

    @cached_property
    def old(self) -> list[bytes]:
        return [line[1:] for line in self.lines if not line.startswith(b"+")]

    @cached_property
    def new(self) -> list[bytes]:
        return [line[1:] for line in self.lines if not line.startswith(b"-")]


@dataclass(frozen=True)
class BinaryHunk:
    is_delta: bool
    size: int
    deflated: bytes


class Action(Enum):
    MODIFY = "modify"
    CREATE = "create"
    DELETE = "delete"
    RENAME = "rename"
    COPY = "copy"


@dataclass(frozen=True)
class FileChange:
    line: int  # of its header, in the patch file
    action: Action
    source: bytes  # differs from `path` for a rename or a copy
    path: bytes
    hunks: tuple[Hunk, ...] = ()
    binary: BinaryHunk | None = None
    mode: int | None = None  # the new mode, where the patch sets one
    old_id: str = ""  # from the `index` line, perhaps abbreviated
    new_id: str = ""
    line_ends_lost: bool = False  # the patch was saved with CRLF, which hides what the source's lines end in
    other_paths: tuple[bytes, ...] = ()  # that the headers name too, and that count if there is no file at `path`
    prefixes: tuple[bytes, ...] = ()  # what -p took off the names
    is_too_shallow: bool = False  # the names have fewer folders than -p takes off


@dataclass(frozen=True)
class Author:
    """The defaults serve a patch that names no author or date, so that its commit id is the same everywhere."""

    name: str = "patchq"
    email: str = "patchq@localhost"
    time: int = 946684800
    zone: str = "+0000"


@dataclass(frozen=True)
class Layout:
    """Where a commit's parts begin among the lines of its file, from 0, so that a rewrite can keep those it may."""

    start: int
    message: int  # below the mail's headers; `start` if there are none
    notes: int  # the `---` line, with the diffstat below it
    diff: int
    end: int


@dataclass(frozen=True)
class Commit:
    """One mail of a patch file, or the whole of a file that is not a mail."""

    author: Author
    message: str
    changes: tuple[FileChange, ...]
    layout: Layout | None = None  # None if the mail's body is encoded


@dataclass(frozen=True)
class Patch:
    file: str
    commits: tuple[Commit, ...]
    strip: int = 1  # the -p level at which it was read
    notes: tuple[Note, ...] = ()

    @property
    def changes(self) -> list[FileChange]:
        return [change for commit in self.commits for change in commit.changes]

    @property
    def has_usual_prefixes(self) -> bool:
        """Whether its names begin with `a/` and `b/`, which settles its level."""
        return all({b"a/", b"b/"} & {*change.prefixes} for change in self.changes)

    @property
    def paths(self) -> set[bytes]:
        """Every path that the patch writes or removes."""
        changes = self.changes
        return {c.path for c in changes} | {c.source for c in changes if c.action is Action.RENAME}
