"""What can be told of a resolution with no build: whether it keeps both sides' changes, and what else it does.

Three changes are compared: the patch's own, upstream's, and the resolved patch's.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from patchq.bump.model import Attempt
from patchq.bump.tokens import TOKEN, WORD, TokenEdit, edits_in, undone
from patchq.series.model import REGULAR, Blob
from patchq.stack.replay.stretches import Lines, changed_ranges, lines_of
from patchq.stack.store.merge import is_text
from patchq.stack.store.objects import Store
from patchq.stack.store.renames import Renames
from patchq.treepath import show

_MARKER = re.compile(rb"([<>|])\1{6,}( .*)?\r?\n?|={7,}\r?\n?")


@dataclass(frozen=True)
class Extra:
    """A change that neither side made. It stays only if a test or the build needs it."""

    place: str
    without: str  # the resolved tree without it
    is_elsewhere: bool  # it is in a file that the patch does not change, which may be one that a test reads


@dataclass
class Scope:
    objection: str = ""
    extras: list[Extra] = field(default_factory=list)


class _Objection(Exception):
    pass


def examine(store: Store, attempt: Attempt, is_test: Callable[[str], bool]) -> Scope:
    try:
        return Scope(extras=_Examination(store, attempt).run(is_test))
    except _Objection as objection:
        return Scope(str(objection))


def lines_at(store: Store, tree: str, path: bytes) -> Lines:
    """Return a text file's lines by their numbers. Anything else has none."""
    entry = store.leaf(tree, path)
    if entry and is_text(store, entry):
        return lines_of(store.data(entry[1]))
    return lines_of(b"")


@dataclass
class _LineCounts:
    """Lines that a change removes and adds. Blank ones do not count."""

    removed: Counter[bytes] = field(default_factory=Counter)
    added: Counter[bytes] = field(default_factory=Counter)

    def count(self, old: Lines, new: Lines, ranges: Iterable[tuple[range, range]]) -> None:
        for gone, come in ranges:
            self.removed.update(old[index] for index in gone if old[index].strip())
            self.added.update(new[index] for index in come if new[index].strip())

    def gained(self, pattern: re.Pattern[bytes] = TOKEN) -> Counter[bytes]:
        return _tokens(self.added.elements(), pattern) - _tokens(self.removed.elements(), pattern)

    def lost(self, pattern: re.Pattern[bytes] = TOKEN) -> Counter[bytes]:
        return _LineCounts(self.added, self.removed).gained(pattern)


def _tokens(lines: Iterable[bytes], pattern: re.Pattern[bytes] = TOKEN) -> Counter[bytes]:
    return Counter(token for line in lines for token in pattern.findall(line))


def _use_up(lines: Counter[bytes], line: bytes) -> bool:
    """Take one such line out of the count, if it has one."""
    if lines[line] <= 0:
        return False
    lines[line] -= 1
    return True


class _Examination:
    def __init__(self, store: Store, attempt: Attempt) -> None:
        self._store = store
        self._attempt = attempt
        old = store.read_commit(attempt.pick.old)
        self._base = store.tree_of(old.parent)
        self._patched = old.tree
        self._conflicts = set(map(os.fsencode, attempt.pick.conflicts))
        self._paths = sorted(self._conflicts.union(store.differences(attempt.pick.marked, attempt.tree)))
        self._old_names = {self._new_name(path): path for path in store.changes(old)}  # of the patch's files
        self._patch = _LineCounts()
        self._upstream = _LineCounts()
        self._contested = _LineCounts()  # those of upstream's changes that are to lines which the patch changes
        self._resolved = _LineCounts()  # without its extras
        self._patch_edits: list[TokenEdit] = []
        self._contested_edits: list[TokenEdit] = []
        self._resolved_edits: list[TokenEdit] = []
        self._retired: set[bytes] = set()  # words that upstream's files no longer have
        self._vocabulary: set[bytes] = set()  # words that they do have, or that the patch has
        self._invented: Counter[bytes] = Counter()  # other words, in lines that stand for the patch's

    def _new_name(self, path: bytes) -> bytes:
        store = self._store
        below = self._attempt.below
        if store.leaf(below, path) or not store.leaf(self._base, path):
            return path
        return next(iter(Renames(store).targets(self._base, below, [path])), path)

    def run(self, is_test: Callable[[str], bool]) -> list[Extra]:
        if self._attempt.tree == self._attempt.pick.marked:
            raise _Objection("it leaves the conflict as it is")
        for path in self._paths:
            if is_test(os.fsdecode(path)):
                raise _Objection(f"it touches {show(path)}, which is a test")
            self._check_file(path)
        owners = {path: self._read_sides(path) for path in self._paths}
        unmatched = _LineCounts(self._patch.removed.copy(), self._patch.added.copy())
        extras = [extra for path in self._paths for extra in self._check_lines(path, owners[path], unmatched)]
        self._check_patch_is_kept(unmatched)
        objection = undone(self._patch_edits, self._contested_edits, self._resolved_edits)
        if objection:
            raise _Objection(objection)
        return extras

    def _check_file(self, path: bytes) -> None:
        store = self._store
        attempt = self._attempt
        ours = store.leaf(attempt.below, path)
        marked = store.leaf(attempt.pick.marked, path)
        new = store.leaf(attempt.tree, path)
        if new and not ours and store.leaf(self._base, path):
            raise _Objection(f"it brings back {show(path)}, which upstream has deleted or moved")
        if new and is_text(store, new) and (not marked or (is_text(store, marked) and marked[0] == new[0])):
            return
        is_patchs_own = new == store.leaf(self._patched, self._old_names.get(path, path))
        if path not in self._conflicts or not (is_patchs_own or not (new or ours)):
            raise _Objection(f"it removes or replaces {show(path)}, or changes its mode")

    def _read_sides(self, path: bytes) -> dict[int, bool]:
        """Count both sides' changes to a file. For each line that upstream wrote, return whether it is contested."""
        store = self._store
        old_name = self._old_names.get(path, path)
        base = lines_at(store, self._base, old_name)
        patched = lines_at(store, self._patched, old_name)
        ours = lines_at(store, self._attempt.below, path)
        own = changed_ranges(base, patched)
        self._patch.count(base, patched, own)
        self._patch_edits += edits_in(path, base, patched, own)
        self._vocabulary.update(_tokens([*ours, *self._patch.added], WORD))
        if not store.leaf(self._attempt.below, path):
            return {}
        self._retired |= _tokens(base, WORD).keys() - _tokens(ours, WORD).keys()
        is_contested: dict[int, bool] = {}
        contested = []
        for gone, come in changed_ranges(base, ours):
            overlaps = any(other.start < gone.stop and gone.start < other.stop for other, _ in own)
            is_contested |= dict.fromkeys(come, overlaps)
            self._upstream.count(base, ours, [(gone, come)])
            if overlaps:
                contested.append((gone, come))
        self._contested.count(base, ours, contested)
        self._contested_edits += edits_in(path, base, ours, contested)
        return is_contested

    def _check_lines(self, path: bytes, is_contested: dict[int, bool], unmatched: _LineCounts) -> list[Extra]:
        """Account for each line that the resolved patch changes in a file. The patch's own come off `unmatched`."""
        ours = lines_at(self._store, self._attempt.below, path)
        new = lines_at(self._store, self._attempt.tree, path)
        known = _tokens([*self._patch.added, *self._patch.removed, *self._contested.added])
        patch_words = _tokens(self._patch.added, WORD).keys()
        upstream = self._upstream
        taken_away = {line.strip() for line in upstream.removed} - {line.strip() for line in upstream.added}
        extras = []
        resolved = []
        for gone, come in changed_ranges(ours, new):
            place = f"{show(path)}:{come.start}"
            removed = [index for index in gone if not _use_up(unmatched.removed, ours[index])]
            added = [index for index in come if not _use_up(unmatched.added, new[index])]
            strays = [index for index in removed if not is_contested.get(index) and ours[index].strip()]
            if any(_MARKER.fullmatch(new[index]) for index in added):
                raise _Objection(f"it leaves a conflict marker near {place}")
            is_revival = any(new[index].strip() in taken_away and WORD.search(new[index]) for index in added)
            if is_revival or any(index in is_contested for index in strays):
                raise _Objection(f"it takes back a change of upstream's near {place}")
            if len(added) == len(come) and not any(map(is_contested.get, gone)) and len(removed) == len(gone):
                if any(line.strip() for line in (*ours[gone.start : gone.stop], *new[come.start : come.stop])):
                    extras.append(self._extra(path, new, come, ours[gone.start : gone.stop]))
                continue
            if strays:
                raise _Objection(f"it changes a line that is not in conflict, near {place}")
            resolved.append((gone, come))
            foreign = [index for index in added if _tokens([new[index]]).keys() - known.keys()]
            extras += [self._extra(path, new, range(index, index + 1), []) for index in foreign]
            for index in foreign:  # to take out a line that the patch needs shows nothing about the rest of it
                words = WORD.findall(new[index])
                if not patch_words.isdisjoint(words):
                    self._invented.update(word for word in words if word not in self._vocabulary)
        self._resolved.count(ours, new, resolved)
        self._resolved_edits += edits_in(path, ours, new, resolved)
        return extras

    def _extra(self, path: bytes, lines: Lines, span: range, instead: Lines) -> Extra:
        store = self._store
        tree = self._attempt.tree
        data = b"".join([*lines[1 : span.start], *instead, *lines[span.stop : -1]])
        mode = (store.leaf(tree, path) or (REGULAR,))[0]
        without = store.edit(tree, {path: store.add_blob(Blob(mode, data))})
        return Extra(f"{show(path)}:{span.start}", without, is_elsewhere=path not in self._old_names)

    def _check_patch_is_kept(self, unmatched: _LineCounts) -> None:
        """Raise unless each line of the patch is there, or has become another that makes the same change."""
        contested = self._contested
        # What is left of the two changes, once the lines that they share are taken away.
        patch = _LineCounts(unmatched.removed, unmatched.added - self._upstream.added)
        resolved = _LineCounts(self._resolved.removed - self._patch.removed, self._resolved.added - self._patch.added)
        rewritten = patch.added.total()
        if self._attempt.tree == self._attempt.below or rewritten > resolved.added.total():
            raise _Objection("some of the patch's changes have vanished")
        not_added = patch.gained() - resolved.gained() - contested.gained()
        not_removed = patch.lost() - resolved.lost() - contested.lost()
        missing = (not_added.keys() - contested.lost().keys() - self._retired) | not_removed.keys()
        # One line may be put in other words, one for one, as its test must then show that it still does its work.
        old_words = (patch.gained(WORD) - resolved.gained(WORD)).total()
        new_words = (resolved.gained(WORD) - patch.gained(WORD)).total()
        is_alike = new_words <= old_words and resolved.lost(WORD).total() >= patch.lost(WORD).total()
        is_one_line = rewritten == 1 and unmatched.removed.total() <= 1
        is_reworded = is_one_line and is_alike and bool(resolved.gained() - patch.gained())
        if missing and not is_reworded:
            raise _Objection(f"some of the patch's changes have vanished, such as that of `{show(min(missing))}`")
        if self._invented and not is_reworded:
            raise _Objection(f"it adds `{show(min(self._invented))}` to a line of the patch, and neither side has that")
