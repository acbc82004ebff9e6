"""Commits on their way to another base, as they are stored while a conflict waits."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from patchq.config.pin import Upstream
from patchq.stack.store.record import Record


@dataclass(frozen=True)
class Position:
    """A state of the work tree. All four ids are commits."""

    base: str
    applied: str  # the last commit that is in the series
    head: str
    files: str  # has the files on disk, where they differ from `head`
    record: Record | None

    @classmethod
    def at(cls, base: str, record: Record) -> "Position":
        return cls(base, record.head, record.head, record.head, record)


class Purpose(StrEnum):
    """What a replay is for, by the command that begins it."""

    REBASE = "rebase"
    BUMP = "bump"
    RESOLVE = "resolve"
    PICK = "pick"
    EXPORT = "export"
    EDIT = "edit"
    DROP = "drop"
    REFRESH = "refresh"

    @property
    def moves_pin(self) -> bool:
        return self in (Purpose.REBASE, Purpose.BUMP)

    @property
    def mixes_upstreams(self) -> bool:
        """Whether its commits may have been made on another version of upstream than they are carried to."""
        return self.moves_pin or self in (Purpose.RESOLVE, Purpose.PICK)


class PickOutcome(StrEnum):
    """What became of a commit that was carried over. A patch of several commits has the last of theirs in this list."""

    UPSTREAM = "upstream"
    SKIPPED = "skipped"
    CLEAN = "clean"
    MERGED = "merged"
    RESOLVED = "resolved"
    WAITING = "waiting"
    CONFLICT = "conflict"


class ConflictKind(StrEnum):
    """The values are worded for a rebase. `conflict.py` has the words for other replays."""

    BOTH_CHANGED = "both changed"
    BOTH_ADDED = "both added"
    BINARY = "binary"
    DELETED_UPSTREAM = "deleted upstream"
    DELETED_BY_PATCH = "deleted by the patch"
    RENAMED_UPSTREAM = "renamed upstream"
    RENAMED_BY_PATCH = "renamed by the patch"
    RENAMED_BY_BOTH = "renamed by both"
    RENAMED_BUT_DELETED = "renamed by the patch, deleted upstream"
    FILE_AND_FOLDER = "file against folder"
    STALE = "merged despite stale context"
    LOOK_ALIKE = "perhaps upstream already"
    REVERTED = "reverted upstream"


class Rule(StrEnum):
    """How a proposal was found. A region that needs several has the last of them in this list."""

    NONE = ""
    NEIGHBOURS = "neighbouring lines"
    INSERTIONS = "both insert"
    TOKENS = "different tokens"
    MOVED = "moved lines"


@dataclass(frozen=True)
class Place:
    """Some lines of upstream's file, to show to the user."""

    role: str
    path: str
    line: int
    text: list[str]


@dataclass(frozen=True)
class Region:
    """Lines that both sides have changed, or a file that upstream has deleted. The texts are for display."""

    path: str
    line: int  # at which it begins, once every region of the file has gone upstream's way
    base: str
    upstream: str
    patch: str
    rule: Rule = Rule.NONE
    proposed: str = ""  # what is to stand there. For moved lines, the changes in their new places as a diff


@dataclass(frozen=True)
class Proposal:
    """A guess at a resolution."""

    tree: str  # it has markers where nothing is proposed
    unsettled: list[str]  # the paths that are still in conflict there

    @property
    def is_whole(self) -> bool:
        return not self.unsettled


@dataclass(frozen=True)
class UpstreamCommit:
    commit: str
    subject: str


@dataclass(frozen=True)
class Pick:
    """A commit to carry over, and then what became of it."""

    old: str
    file: str = ""  # the patch that it stands for; none for a new commit
    index: int = 0  # which of that file's mails
    is_fixup: bool = False  # it is folded into the one before
    outcome: str = PickOutcome.WAITING
    new: str = ""  # none if it was dropped
    conflicts: list[str] = field(default_factory=list)
    kinds: dict[str, ConflictKind] = field(default_factory=dict)  # of the conflicts
    places: list[Place] = field(default_factory=list)  # where upstream may or may not have it
    origin: str = ""  # the commit of upstream that `old` is a copy of
    marked: str = ""  # of a conflict: the tree with its markers
    regions: list[Region] = field(default_factory=list)
    proposal: Proposal | None = None
    commits: list[UpstreamCommit] = field(default_factory=list)  # that changed the lines in conflict, or reverted it

    @property
    def deleted_upstream(self) -> list[str]:
        """The files in conflict that would come back if they were kept."""
        deleted = ConflictKind.DELETED_UPSTREAM, ConflictKind.RENAMED_BUT_DELETED
        return [path for path, kind in self.kinds.items() if kind in deleted]


@dataclass(frozen=True)
class Replay:
    """Commits on their way to another base. It is stored while a conflict waits."""

    purpose: Purpose
    upstream: Upstream  # the pin to end at
    series: Record  # of the pin and all the patch files, as they still are
    start: Position
    base: str
    head: str
    picks: list[Pick]
    marked: str = ""  # a commit of the files with their conflict markers
    stages: list[str] = field(default_factory=list)  # as `git ls-files --unmerged` lists them
    is_remembered: bool = False  # `marked` has an earlier resolution in place of the markers
    refreshed: list[str] = field(default_factory=list)  # patches to write again, though their text may still apply
    overlaid: list[str] = field(default_factory=list)  # paths at which `base` has an overlay's file as it is to be
    arguments: list[str] = field(default_factory=list)  # of its command

    @staticmethod
    def upgrade(stored: dict[str, Any]) -> dict[str, Any]:
        """Return the stored fields in today's form. Earlier releases kept the command line as one text."""
        if not isinstance(stored.get("command"), str):
            return stored
        purpose, *arguments = stored["command"].split(" ")
        rest = {key: value for key, value in stored.items() if key != "command"}
        return rest | {"purpose": purpose, "arguments": arguments}

    @property
    def command(self) -> str:
        return " ".join([self.purpose, *self.arguments])

    @property
    def stopped_at(self) -> Pick | None:
        return next((pick for pick in self.picks if pick.outcome == PickOutcome.CONFLICT), None)

    def name_of(self, pick: Pick) -> str:
        """Return the patch file that a pick goes into, or else the id by which the user knows its commit."""
        if pick.is_fixup and self.purpose is Purpose.RESOLVE:
            return [other.file for other in self.picks[: self.picks.index(pick)] if not other.is_fixup][-1]
        return pick.file or pick.origin or pick.old
