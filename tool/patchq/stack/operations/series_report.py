"""What a replay did to each patch. It stands apart so that a dry run need not load the code that writes."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from patchq.config.pin import Upstream
from patchq.errors import PatchqError
from patchq.stack.replay.conflict import kind_words
from patchq.stack.replay.model import Pick, PickOutcome, Place, Purpose, Region, Replay, UpstreamCommit
from patchq.stack.store.diffs import changed_lines
from patchq.stack.store.objects import Store

if TYPE_CHECKING:
    from patchq.stack.writeback.patch_folder import FolderChange


@dataclass(frozen=True)
class Difference:
    """A line that a patch adds or removes only before a rebase, or only after it."""

    when: str  # before or after
    path: str
    line: str


@dataclass(frozen=True)
class Carried:
    file: str
    outcome: PickOutcome
    conflicts: list[str]
    differences: list[Difference]
    conflict_kinds: dict[str, str]
    places: list[Place]
    commits: list[UpstreamCommit]
    regions: list[Region]
    proposed: bool  # it conflicts, and proposals settle all its conflicts


@dataclass(frozen=True)
class SeriesReport:
    purpose: Purpose | None  # None where nothing was replayed
    upstream: Upstream
    patches: list[Carried] = field(default_factory=list)
    changes: list["FolderChange"] = field(default_factory=list)
    tree: str | None = None  # of the patched source, once the series is written
    error: PatchqError | None = None


def carried(store: Store, replay: Replay, *, with_differences: bool = True) -> list[Carried]:
    """Return what became of each patch. Its differences take two runs of git, so a caller can do without them."""
    by_file = defaultdict(list)
    for pick in replay.picks:
        by_file[pick.file].append(pick)
    return [
        Carried(
            file,
            max((PickOutcome(pick.outcome) for pick in group), key=list(PickOutcome).index),
            [path for pick in group for path in pick.conflicts],
            [difference for pick in group if with_differences for difference in _differences(store, pick)],
            {path: kind for pick in group for path, kind in kind_words(replay, pick).items()},
            [place for pick in group for place in pick.places],
            list(dict.fromkeys(commit for pick in group for commit in pick.commits)),
            [region for pick in group for region in pick.regions],
            _is_proposed(group),
        )
        for file, group in by_file.items()
        if file
    ]


def _is_proposed(picks: list[Pick]) -> bool:
    proposals = [pick.proposal for pick in picks if pick.outcome == PickOutcome.CONFLICT]
    return bool(proposals) and all(proposal and proposal.is_whole for proposal in proposals)


def _differences(store: Store, pick: Pick) -> list[Difference]:
    if pick.outcome not in (PickOutcome.MERGED, PickOutcome.RESOLVED):
        return []
    before = changed_lines(store, pick.old)
    if pick.new:
        after = changed_lines(store, pick.new)
    else:
        after = Counter()
    only = {"before": before - after, "after": after - before}
    return [Difference(when, path, line) for when, lines in only.items() for path, line in lines.elements()]
