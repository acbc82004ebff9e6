"""Find the commits of upstream that changed the lines of a patch in conflict, by following those lines."""

import itertools
import os
from dataclasses import dataclass

from patchq.series.model import SUBMODULE
from patchq.stack.replay.model import Pick
from patchq.stack.replay.stretches import changed_ranges, lines_of
from patchq.stack.store.merge import Merged, is_text
from patchq.stack.store.objects import Store
from patchq.upstream.history import FileStep, UpstreamHistory


@dataclass(frozen=True)
class _Watched:
    """Some lines of a version of a file. An empty range is the place between two lines."""

    data: bytes
    ranges: list[range]

    def followed_to(self, data: bytes) -> tuple["_Watched", bool]:
        """Return the same lines in another version, and whether it changes them or their very neighbours."""
        if data == self.data:
            return self, False
        changes = changed_ranges(lines_of(self.data), lines_of(data))
        ranges = []
        is_touched = False
        for lines in self.ranges:
            touching = [pair for pair in changes if _touch(pair[0], lines)]
            is_touched |= bool(touching)
            # The lines grow by what replaces any of them, and not by what is put next to them.
            start = lines.start + sum(len(new) - len(old) for old, new in changes if old.stop <= lines.start)
            stop = lines.stop + sum(len(new) - len(old) for old, new in changes if old.start < lines.stop)
            for old, new in touching:
                if old.start < lines.start < old.stop:
                    start = new.start
                if old.start < lines.stop < old.stop:
                    stop = new.stop
            ranges.append(range(min(start, stop), stop))
        return _Watched(data, ranges), is_touched


def culprits(store: Store, history: UpstreamHistory, span: tuple[str, str], pick: Pick, merged: Merged) -> list[str]:
    """Return those commits that only one end of `span` has, oldest first. A merge comes after what it brought."""
    commit = store.read_commit(pick.old)
    base = store.tree_of(commit.parent)
    changed = store.changes(commit)
    found = []
    # A file that merges in the end may still be where the patch first stopped merging.
    others = [os.fsdecode(path) for path in changed if store.leaf(merged.tree, path) not in (None, changed[path])]
    for name in dict.fromkeys([*pick.conflicts, *others]):
        old, _, theirs = merged.sides(name)
        # Under its old name too, if either side has renamed it.
        paths = [os.fsencode(name), *(path for path in changed if old and store.leaf(base, path) == old)]
        if name not in merged.conflicts:
            old = store.leaf(base, paths[0])
            theirs = store.leaf(commit.tree, paths[0])
        watched = None
        if old and theirs and is_text(store, old) and is_text(store, theirs):
            changes = changed_ranges(lines_of(store.data(old[1])), lines_of(store.data(theirs[1])))
            watched = _Watched(store.data(old[1]), [lines for lines, _ in changes])
        elif name not in pick.conflicts:
            continue
        for ends in (span, (span[1], span[0])):  # a pin that goes back, or to another branch, loses commits
            found += _touching(history, ends, list(dict.fromkeys(paths)), watched)
    order = history.git.line("rev-list", "--reverse", "--topo-order", f"{span[0]}...{span[1]}").split()
    return [commit for commit in order if commit in found]


def _touch(one: range, other: range) -> bool:
    return one.start <= other.stop and other.start <= one.stop


def _touching(
    history: UpstreamHistory, span: tuple[str, str], paths: list[bytes], watched: _Watched | None
) -> list[str]:
    """Return the commits that change the watched lines of a file with these names, or else change it at all."""
    rows = history.git.line("rev-list", "--reverse", "--first-parent", "--parents", f"{span[0]}..{span[1]}")
    parents = {row.split()[0]: row.split()[1:] for row in rows.splitlines()}
    steps = history.steps(list(parents), paths)
    sides = (side for step in steps for side in (step.before, step.after))
    files = {}
    if watched:
        files = history.read_files(side[1] for side in sides if side and side[0] != SUBMODULE)
    found = []
    at_start = None  # the watched lines before the first commit, until the changes since then first touch them
    for commit, group in itertools.groupby(steps, lambda step: step.commit):
        before, after = _versions(list(group), files)
        if watched and before is not None:
            watched = watched.followed_to(before)[0]
        earlier = watched
        if commit == steps[0].commit:
            at_start = watched
        is_touched = True
        if watched and after is not None:
            watched, is_touched = watched.followed_to(after)
            # A merge compares with the start, and where lines repeat it may pair them otherwise than each commit does.
            if at_start and at_start.followed_to(after)[1]:
                is_touched = True
                at_start = None
        if is_touched:
            for branch in parents[commit][1:]:
                found += _touching(history, (parents[commit][0], branch), paths, earlier)
            found.append(commit)
    return found


def _versions(steps: list[FileStep], files: dict[str, bytes]) -> tuple[bytes | None, bytes | None]:
    """Return a file's text before a commit and after it, under any of its names. None where it has none."""
    before = next((files.get(step.before[1]) for step in steps if step.before), None)
    after = next((files.get(step.after[1]) for step in steps if step.after), None)
    return before, after
