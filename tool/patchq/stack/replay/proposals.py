"""List a conflict's regions, and propose a resolution for those that a rule fits. No proposal is taken by itself."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from functools import cached_property

from patchq.series.cursor import source_lines, split_lines
from patchq.series.model import Blob
from patchq.stack.replay.combine import combine
from patchq.stack.replay.model import ConflictKind, Pick, Proposal, Region, Rule
from patchq.stack.replay.moved_lines import Move, MovedLines
from patchq.stack.replay.stretches import changed_ranges, lines_of, places_of
from patchq.stack.store.clashes import Clash, merge_in_parts
from patchq.stack.store.entry import Entry
from patchq.stack.store.merge import OUR_LABEL, Merged, is_text
from patchq.stack.store.objects import Store
from patchq.treepath import show

_WORD = re.compile(rb"\w")


def with_proposal(store: Store, pick: Pick, ours: str, merged: Merged) -> Pick:
    """Return a pick in conflict with its regions and any proposal. `merged` is its merge onto the tree `ours`."""
    for follows_moves in (True, False):  # moved lines may turn out to have no place among the other proposals
        proposer = _Proposer(store, pick, ours, merged, follows_moves)
        settled = [path for path in merged.conflicts if proposer.settle(path, pick.kinds[path])]
        tree = proposer.tree()
        if tree:
            break
    if not (tree and any(region.rule for region in proposer.regions)) or ConflictKind.REVERTED in pick.kinds.values():
        return replace(pick, regions=[replace(region, rule=Rule.NONE, proposed="") for region in proposer.regions])
    unsettled = [path for path in pick.conflicts if path not in settled]
    return replace(pick, regions=proposer.regions, proposal=Proposal(tree, unsettled))


class _Proposer:
    def __init__(self, store: Store, pick: Pick, ours: str, merged: Merged, follows_moves: bool) -> None:
        commit = store.read_commit(pick.old)
        self._store = store
        self._commit = commit
        self._label = pick.file or commit.subject
        self._follows_moves = follows_moves
        self._base = store.tree_of(commit.parent)
        self._ours = ours
        self._merged = merged
        self._files: dict[bytes, bytes | None] = {}  # as they are proposed, but for the moved lines
        self._moves: list[Move] = []
        self.regions: list[Region] = []

    def settle(self, name: str, kind: ConflictKind) -> bool:
        """Add the regions of a file in conflict, and return whether all have a proposal."""
        store = self._store
        path = os.fsencode(name)
        base, ours, theirs = self._merged.sides(name)
        if not (base and theirs and all(is_text(store, side) for side in (base, ours or base, theirs))):
            return False
        moved = MovedLines(store, self._base, self._ours, path)
        if not ours:
            moves = []
            if kind is ConflictKind.DELETED_UPSTREAM:
                moves = self._moves_of(moved, base, theirs)
            self.regions.append(_moved(Region(name, 1, "", "", ""), moves))
            if moves:
                self._files[path] = None
                self._moves += moves
            return bool(moves)

        texts = []
        regions = []
        line = 1
        for part in merge_in_parts(store, base, ours, theirs):
            if isinstance(part, bytes):
                texts.append(part)
                line += part.count(b"\n")
                continue
            region = Region(name, line, _shown(part.base), _shown(part.ours), _shown(part.theirs))
            line += part.ours.count(b"\n")
            moves = []
            if _has_lost_its_lines(part):
                moves = self._moves_of(moved, base, theirs, part)
            combined = None
            if not moves:
                combined = combine(part)
            if combined and self._may_be_upstream_already:
                adds_nothing = _squeezed(combined[0]) == _squeezed(part.ours)
                if adds_nothing:
                    combined = (part.ours, combined[1])
                else:
                    combined = None
            if moves:
                texts.append(part.ours)
                self._moves += moves
            elif combined:
                texts.append(combined[0])
                region = replace(region, rule=combined[1], proposed=_shown(combined[0]))
            else:
                texts.append(part.with_markers(OUR_LABEL, self._label))
            regions.append(_moved(region, moves))
        if any(region.rule for region in regions):
            self._files[path] = b"".join(texts)
        self.regions += regions
        return bool(regions) and all(region.rule for region in regions)

    def _moves_of(
        self, moved: MovedLines, base: tuple[int, str], theirs: tuple[int, str], clash: Clash | None = None
    ) -> list[Move]:
        """Return the new place of each of the patch's changes to a file, or within a clash. None may be missing."""
        if not self._follows_moves or self._may_be_upstream_already:
            return []
        old, patched = (lines_of(self._store.data(entry[1])) for entry in (base, theirs))
        ranges = changed_ranges(old, patched)
        if clash:
            lines = split_lines(clash.base)
            starts = places_of(lines, old)
            if len(starts) != 1:
                return []
            span = range(starts[0], starts[0] + len(lines))
            ranges = [pair for pair in ranges if span.start <= pair[0].start and pair[0].stop <= span.stop]
            for before, after in reversed(ranges):
                lines[before.start - span.start : before.stop - span.start] = patched[after.start : after.stop]
            if b"".join(lines) != clash.theirs:  # the merge has matched the lines otherwise
                return []
        moves = []
        for before, after in ranges:
            move = moved.find(old[1:-1], range(before.start - 1, before.stop - 1), patched[after.start : after.stop])
            if move is None:
                return []
            moves.append(move)
        return moves

    def tree(self) -> str | None:
        """Return the proposed tree, or None if moved lines have no place in it."""
        store = self._store
        files = dict(self._files)
        by_path = defaultdict(list)
        for move in self._moves:
            by_path[move.path].append(move)
        for path, moves in by_path.items():
            entry = store.leaf(self._merged.tree, path)
            lines = split_lines(files.get(path, entry and store.data(entry[1])) or b"")
            places = list(filter(None, (move.place_in(lines) for move in moves)))
            if len(places) < len(moves):
                return None
            limit = len(lines)
            for gone, added in sorted(places, key=lambda place: place[0].start, reverse=True):
                if gone.stop > limit:
                    return None
                lines[gone.start : gone.stop] = added
                limit = gone.start
            if not all(line.endswith(b"\n") for line in lines[:-1]):
                return None
            files[path] = b"".join(lines)
        entries: dict[bytes, Entry] = {}
        for path, data in files.items():
            entry = store.leaf(self._merged.tree, path)
            if entry and data is not None:
                entries[path] = store.add_blob(Blob(entry[0], data))
            else:
                entries[path] = None
        return store.edit(self._merged.tree, entries)

    @cached_property
    def _may_be_upstream_already(self) -> bool:
        """Whether upstream has most of the patch's new lines. Then nothing is proposed that adds to its text."""
        store = self._store
        new = found = 0
        for path in store.changes(self._commit):
            old, upstream, patched = (self._lines(tree, path) for tree in (self._base, self._ours, self._commit.tree))
            lines = {line for line in set(patched).difference(old) if _WORD.search(line)}
            new += len(lines)
            found += len(lines.intersection(upstream))
        return 2 * found > new

    def _lines(self, tree: str, path: bytes) -> tuple[bytes, ...]:
        entry = self._store.leaf(tree, path)
        if entry and is_text(self._store, entry):
            return source_lines(self._store.data(entry[1]))
        return ()


def _has_lost_its_lines(clash: Clash) -> bool:
    """Whether upstream's side has less than half of the lines that were there."""
    return 2 * clash.ours.count(b"\n") < clash.base.count(b"\n")


def _moved(region: Region, moves: list[Move]) -> Region:
    if not moves:
        return region
    rows = []
    for move in moves:
        rows.append(b"in %s:\n" % move.path)
        rows += [b"-%s\n" % line for line in move.needle[move.changed.start : move.changed.stop]]
        rows += [b"+%s\n" % line.strip() for line in move.added]
    return replace(region, rule=Rule.MOVED, proposed=_shown(b"".join(rows)))


def _squeezed(text: bytes) -> bytes:
    return b"".join(text.split())


def _shown(text: bytes) -> str:
    return show(text).replace("\0", "\\0")
