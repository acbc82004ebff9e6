"""What a bump finds: faults, the commits that bring them, and the resolutions that it has tried."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from patchq.lab.outcome import Cause
from patchq.stack.replay.model import Pick


class Means(StrEnum):
    """Where a resolution comes from, in the order in which they are tried."""

    PROPOSAL = "proposal"
    RESOLVER = "resolver"


@dataclass(frozen=True)
class Attempt:
    """One resolution of one conflict."""

    pick: Pick
    means: Means
    below: str  # the tree of upstream and the patches before
    tree: str
    objection: str = ""  # why it is not taken
    log: Path | None = None  # of the resolver

    @property
    def key(self) -> tuple[str, Means]:
        """What it shares with its like at another commit of upstream."""
        return self.pick.old, self.means


def conflict_of(pick: Pick) -> object:
    """Return what a conflict is known by, wherever in its files it lies."""
    return pick.old, pick.kinds, [(region.upstream, region.patch) for region in pick.regions]


class FaultKind(StrEnum):
    CONFLICT = "conflict"
    BUILD = "build"
    TEST = "test"
    SUITE = "suite"


@dataclass(frozen=True)
class Fault:
    """The first thing that does not hold at a commit."""

    kind: FaultKind
    reason: str
    patch: str = ""
    test: str = ""  # a `Test:` value, or the name of one of the suite's tests
    case: str = ""  # as a report names it
    cause: Cause | None = None
    ending: str = ""  # where no report names a case: a crash, a time-out or the exit status
    error: str = ""  # of a build, the first
    log: Path | None = None
    files: list[str] = field(default_factory=list)  # in conflict
    attempts: list[Attempt] = field(default_factory=list)  # at the conflict, all refused

    @property
    def summary(self) -> str:
        return {
            FaultKind.CONFLICT: f"{self.patch} conflicts: {self.reason}",
            FaultKind.BUILD: f"the build fails: {self.error or self.reason}",
            FaultKind.TEST: f"the test {self.test} of {self.patch} does not pass: {self.reason}",
            FaultKind.SUITE: f"in upstream's suite, {self.test} does not pass: {self.reason}",
        }[self.kind]


@dataclass(frozen=True)
class Blocker:
    """A fault, and the positions on upstream's line between which it arrives."""

    fault: Fault
    good: int = 0  # the last that was seen without it
    bad: int = 0  # the first that was seen with it, or 0 if no commit is to blame
    doubt: str = ""  # why none is
