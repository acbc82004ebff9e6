"""Tell whether upstream has a patch's change in the same place, has something that only looks like it, or lacks it.

A merge alone can be wrong both ways where code repeats or has moved: it may add the change a second time, or take a
change to a look-alike for this one. So its answer is checked against the stretches in which the changes lie.
"""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property

from patchq.series.model import EXECUTABLE, REGULAR, Commit, Hunk
from patchq.series.placement import context_of
from patchq.stack.replay.model import Place
from patchq.stack.replay.stretches import (
    CONTEXT,
    END,
    START,
    Edit,
    Lines,
    Stretch,
    changed_ranges,
    lines_of,
    places_of,
    stretches,
)
from patchq.stack.store.merge import Merged, merge
from patchq.stack.store.objects import Store, StoredCommit
from patchq.stack.store.renames import Renames
from patchq.treepath import show

_MAX_LOOK_AHEAD = 20
_SHOWN_AROUND = 3


@dataclass(frozen=True)
class Comparison:
    is_taken: bool
    places: list[Place] = field(default_factory=list)  # where it cannot tell: pairs of the patch's and a look-alike


def compare(store: Store, base: str, ours: str, theirs: str, merged: Merged, text: Commit | None = None) -> Comparison:
    """Compare the change from `base` to `theirs` with upstream's tree `ours`. `merged` is their merge.

    With `text`, which is that change as a patch, most files are cleared much sooner.
    """
    hunks: dict[bytes, list[Hunk]] = defaultdict(list)
    if text:
        for change in text.changes:
            hunks[change.path] += change.hunks
    unsettled = {*store.differences(ours, merged.tree), *map(os.fsencode, merged.conflicts)}
    places = []
    in_conflict = []
    for path in store.differences(base, theirs):
        if store.leaf(ours, path) in (store.leaf(base, path), store.leaf(theirs, path)):
            continue
        if os.fsdecode(path) in merged.conflicts:
            in_conflict.append(path)
            continue
        if path in unsettled and _is_plainly_new(store, (base, ours, merged.tree), path, hunks[path]):
            continue
        file = _File.of(store, base, ours, theirs, path)
        if not file:
            continue
        if path not in unsettled:
            places += file.doubts_that_it_is_there()
        elif file.has_the_change() and _has_its_mode(store, base, ours, theirs, path):
            unsettled.remove(path)
        elif file.may_have_look_alikes():
            places += file.doubts_that_it_is_new(_text(store, merged.tree, path) or [])
    if places or not unsettled.issubset(in_conflict):
        return Comparison(False, places)
    for path in in_conflict:  # upstream may have the change, next to one of its own
        file = _File.of(store, base, ours, theirs, path)
        if not (file and file.has_the_change() and _has_its_mode(store, base, ours, theirs, path)):
            return Comparison(False)
    return Comparison(True)


def _is_plainly_new(store: Store, trees: tuple[str, str, str], path: bytes, hunks: list[Hunk]) -> bool:
    """Whether each hunk has one place in the old file and in upstream's, went there, and adds nothing upstream added.

    `trees` are the base, upstream's and the merged one.
    """
    leaves = [store.leaf(tree, path) for tree in trees]
    entries = [entry for entry in leaves if entry and entry[0] in (REGULAR, EXECUTABLE)]
    if len(entries) < len(trees) or not hunks:
        return False
    old, upstream, merged = (store.data(entry[1]) for entry in entries)
    for hunk in hunks:
        before = b"".join(hunk.old)
        if min(context_of(hunk)) < CONTEXT or not (_has_once(old, before) and _has_once(upstream, before)):
            return False
        after = b"".join(hunk.new)
        if after in upstream or after not in merged:
            return False
        for sign, run in itertools.groupby(hunk.lines, lambda line: line[:1]):
            added = b"\n" + b"".join(line[1:] for line in run)
            if sign == b"+" and (added in upstream or upstream.startswith(added[1:])) and added not in old:
                return False
    return True


def _has_once(data: bytes, part: bytes) -> bool:
    start = data.find(part)
    return start >= 0 and data.find(part, start + 1) < 0


def has_later_form(store: Store, ours: str, commit: StoredCommit, later: Iterable[str], renames: Renames) -> bool:
    """Whether upstream has this commit's lines as one of the `later` trees has them, so that it took both."""
    base = store.tree_of(commit.parent)
    paths = list(store.changes(commit))
    tried = {tuple(store.leaf(commit.tree, path) for path in paths)}
    for tree in later:
        entries = tuple(store.leaf(tree, path) for path in paths)
        if entries in tried:
            continue
        tried.add(entries)
        if len(tried) > _MAX_LOOK_AHEAD + 1:
            break
        files = (_File.of(store, base, ours, tree, path) for path in paths)
        if any(file and file.lacks_a_new_line() for file in files):
            continue
        form = store.edit(base, dict(zip(paths, entries, strict=True)))
        if not all(_still_changes(store, base, commit.tree, form, path) for path in paths):
            continue
        if compare(store, base, ours, form, merge(store, base, ours, form, renames=renames)).is_taken:
            return True
    return False


def _has_its_mode(store: Store, base: str, ours: str, theirs: str, path: bytes) -> bool:
    """Whether upstream has the patch's change of a file's mode, if it makes one."""
    return _mode(store, theirs, path) in (_mode(store, base, path), _mode(store, ours, path))


def _still_changes(store: Store, base: str, first: str, form: str, path: bytes) -> bool:
    """Whether `form` differs from `base` wherever `first` does. If not, the later commit took that change back."""
    old, changed, later = (_text(store, tree, path) for tree in (base, first, form))
    if not (old and changed and later):
        return store.leaf(form, path) != store.leaf(base, path)
    if _mode(store, first, path) != _mode(store, base, path) == _mode(store, form, path):
        return False
    others = [indexes for indexes, _ in changed_ranges(old, later)]
    return all(
        any(other.start <= indexes.start and indexes.stop <= other.stop for other in others)
        for indexes, _ in changed_ranges(old, changed)
    )


def _mode(store: Store, tree: str, path: bytes) -> int:
    entry = store.leaf(tree, path)
    if not entry:
        return 0
    return entry[0]


def _text(store: Store, tree: str, path: bytes) -> Lines | None:
    """Return a file's lines, or None if there is no text file at the path."""
    entry = store.leaf(tree, path)
    if not entry or entry[0] not in (REGULAR, EXECUTABLE):
        return None
    data = store.data(entry[1])
    if b"\0" in data:
        return None
    return lines_of(data)


@dataclass(frozen=True)
class _File:
    """A text file that both the patch and upstream have changed."""

    path: str
    old: Lines
    patched: Lines
    upstream: Lines

    @classmethod
    def of(cls, store: Store, base: str, ours: str, theirs: str, path: bytes) -> "_File | None":
        old, upstream, patched = (_text(store, tree, path) for tree in (base, ours, theirs))
        if old and upstream and patched:
            return cls(show(path), old, patched, upstream)
        return None

    def lacks_a_new_line(self) -> bool:
        """Whether the patch brings a line that upstream's file has nowhere, which is quick to tell."""
        return bool(set(self.patched).difference(self.old, self.upstream))

    @cached_property
    def _ranges(self) -> list[tuple[range, range]]:
        return changed_ranges(self.old, self.patched)

    @cached_property
    def _stretches(self) -> list[Stretch]:
        return stretches(self.old, self.patched, self.upstream, self._ranges)

    def may_have_look_alikes(self) -> bool:
        """Whether the old file has a change's lines twice, or upstream's has them as the change leaves them.

        If not, a merge that changes the file is right, and the stretches need not be found, which takes much longer.
        """
        for before, after in self._ranges:
            added = self.patched[after.start : after.stop]
            if len(places_of(self.old[before.start - 1 : before.stop + 1], self.old)) > 1:
                return True
            if places_of(self.patched[after.start - 1 : after.stop + 1], self.upstream):
                return True
            if places_of(added, self.upstream) and not places_of(added, self.old):
                return True
        return False

    def has_the_change(self) -> bool:
        """Whether upstream has each stretch just as the patch leaves it."""
        runs = (self.patched[after.start - 1 : after.stop + 1] for _, after in self._ranges)
        if not all(places_of(run, self.upstream) for run in runs):  # which is quicker to tell
            return False
        is_same = all(stretch.upstream == stretch.patched for stretch in self._stretches)
        return is_same and not self.doubts_that_it_is_there()

    def doubts_that_it_is_there(self) -> list[Place]:
        """Return two places if a merge that changes nothing may have matched the change with a look-alike."""
        for stretch in self._stretches:
            for edit in stretch.edits:
                moved = self._only_moved(edit)
                if moved:
                    return self._both(stretch.start + 1, moved[0])
                if stretch.upstream != stretch.patched and not _holds(stretch, edit):
                    own = self._nearest(places_of(edit.before, self.upstream), stretch)
                    others = places_of(edit.added, self.upstream) or places_of(edit.after, self.upstream)
                    return self._both(own + len(edit.before) // 2, self._nearest(others, stretch))
        return []

    def doubts_that_it_is_new(self, merged: Lines) -> list[Place]:
        """Return two places if a clean merge may be adding a change that upstream has, or making it in a twin."""
        changes = cache(lambda: [indexes.start for indexes, _ in changed_ranges(self.upstream, merged)])
        for stretch in self._stretches:
            is_in_place = stretch.upstream == stretch.old and bool(places_of(stretch.patched, merged))
            for edit in stretch.edits:
                twin = not is_in_place and self._twin_changed(stretch, edit, changes())
                if twin:
                    return self._both(stretch.start + 1, twin)
                # A block of new code is the same code wherever upstream has put it.
                is_block = not edit.removed and sum(bool(re.search(rb"\w", line)) for line in edit.added) > 1
                searches = [(edit.after, False)]
                if not places_of(edit.added, self.old):
                    searches.append((edit.added, is_block))
                for needle, anywhere in searches:
                    found = self._new_places(needle, stretch, anywhere)
                    if found and len(places_of(needle, merged)) != len(places_of(needle, self.upstream)):
                        return self._both(self._nearest(changes(), stretch), found[-1] + len(needle) // 2)
        return []

    def _twin_changed(self, stretch: Stretch, edit: Edit, changes: list[int]) -> int | None:
        """Return where the merge made an edit, if that is in a copy of its lines and not below its own landmark."""
        if any(stretch.start < index <= stretch.end for index in changes):
            return None
        copies = [range(index, index + len(edit.core) + 1) for index in places_of(edit.core, self.upstream)]
        inside = [index for index in changes if any(index in copy for copy in copies)]
        if inside and len(places_of(edit.core, self.old)) > 1:
            return inside[0]
        return None

    def _new_places(self, needle: Lines, stretch: Stretch, anywhere: bool) -> list[int]:
        """Return where upstream has these lines in the stretch, if it has them more often than the old file did."""
        if anywhere or stretch.upstream is None:
            found = places_of(needle, self.upstream)
            earlier = places_of(needle, self.old)
        else:
            found = [stretch.start + index for index in places_of(needle, stretch.upstream)]
            earlier = places_of(needle, stretch.old)
        if len(found) > len(earlier):
            return found
        return []

    def _only_moved(self, edit: Edit) -> list[int]:
        """Return where upstream still has the lines, if the edit only removes lines that the file had once."""
        if edit.added or len(places_of(edit.removed, self.old)) > 1 or places_of(edit.removed, self.patched):
            return []
        return places_of(edit.removed, self.upstream)

    def _nearest(self, indexes: list[int], stretch: Stretch) -> int:
        return min(
            indexes, key=lambda index: (index < stretch.start, abs(index - stretch.start)), default=stretch.start
        )

    def _both(self, own: int, other: int) -> list[Place]:
        return [self._place("the patch's place", own), self._place("a look-alike", other)]

    def _place(self, role: str, index: int) -> Place:
        shown = list(enumerate(self.upstream))[max(index - _SHOWN_AROUND, 0) : index + _SHOWN_AROUND + 1]
        text = [f"{number:6}  {show(line).rstrip()[:200]}" for number, line in shown if line not in (START, END)]
        return Place(role, self.path, max(min(index, len(self.upstream) - 2), 1), text)


def _holds(stretch: Stretch, edit: Edit) -> bool:
    """Whether upstream's stretch has what the edit adds, and no place left to make it, as the patched one has."""
    if stretch.upstream is None:
        return False
    has_added = len(places_of(edit.added, stretch.upstream)) > len(places_of(edit.added, stretch.old))
    is_undone = len(places_of(edit.before, stretch.upstream)) > len(places_of(edit.before, stretch.patched))
    adds_more = len(places_of(edit.added, stretch.patched)) > len(places_of(edit.added, stretch.old))
    return (has_added or not adds_more) and not is_undone
