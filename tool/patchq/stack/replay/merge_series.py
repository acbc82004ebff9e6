"""Merge two versions of a series: the text of each patch, and the commits that make it.

A patch file that git has merged, or that the user has changed since, counts as it is on disk. Only the others are
merged from their two sides.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TypeVar

from patchq.errors import PatchError
from patchq.series.cursor import split_lines
from patchq.series.folder import PatchFile
from patchq.series.model import Author
from patchq.series.offset import Offset
from patchq.series.writer import merge_prose
from patchq.stack.replay.lost_pin import LostPin
from patchq.stack.replay.merge_order import MergedFolder, Sides, merged_order
from patchq.stack.replay.model import Pick
from patchq.stack.store.apply_series import commit_series
from patchq.stack.store.layers import Layer, layers_of
from patchq.stack.store.line_merge import merge_bytes
from patchq.stack.store.merge import merge
from patchq.stack.store.objects import Store, StoredCommit
from patchq.stack.store.renames import Renames

T = TypeVar("T")


@dataclass
class MergedPatch:
    sides: Sides
    file: PatchFile  # the text to start from
    strip: int | None
    picks: list[Pick]  # which name no file yet


@dataclass
class MergedSeries:
    patches: list[MergedPatch] = field(default_factory=list)
    replaced: set[str] = field(default_factory=set)  # the files that these take the place of
    offsets: list[Offset] = field(default_factory=list)  # that some version had already
    warnings: list[str] = field(default_factory=list)


class SeriesMerge:
    """`base_tree` is the merged pin's. `is_on_their_pin` says that only their side has that pin.

    `lost_pins` has ours and theirs, each if that side had moved to another pin than the merged one.
    """

    def __init__(
        self, store: Store, folder: MergedFolder, base_tree: str, is_on_their_pin: bool, lost_pins: list[LostPin | None]
    ) -> None:
        self._lost_pins = lost_pins
        self._store = store
        self._folder = folder
        self._unclaimed = dict(folder.settled)
        self._is_on_their_pin = is_on_their_pin
        self._renames = Renames(store)
        self._trees_so_far = [base_tree]  # on which a patch that follows may have been made
        self._result = MergedSeries()

    def merge(self, base: list[Layer], ours: list[Layer], theirs: list[Layer]) -> MergedSeries:
        result = self._result
        result.offsets += [offset for layer in (*base, *ours, *theirs) for offset in layer.offsets]
        our_pin, their_pin = self._lost_pins
        if our_pin:
            ours = our_pin.with_taken_patches(base, ours)
        if their_pin:
            theirs = their_pin.with_taken_patches(base, theirs)
        for sides in merged_order(self._store, base, ours, theirs, self._folder):
            if self._folder.disabled.isdisjoint(sides.names):
                result.replaced.update(sides.names)
                result.patches += self._patches_of(sides)
        return result

    def _patches_of(self, sides: Sides) -> Iterator[MergedPatch]:
        on_disk = [self._unclaimed.pop(name) for name in sides.names if name in self._unclaimed]
        is_conflicted = any(self._folder.has_in_conflict(layer.file) for layer in sides.layers)
        has_other_text = any(all(file.data != layer.file.data for layer in sides.layers) for file in on_disk)
        if self._cut_by_pin(sides) and (on_disk or sides.is_restored):
            is_conflicted = True  # git has taken what that side's pin did to the file for that side's wish
            has_other_text = has_other_text and not _is_gits_merge(sides, on_disk[0])
        if has_other_text or not (is_conflicted or len(on_disk) > 1):
            try:
                yield from [_as_it_is(sides, self._as_on_disk(sides, file)) for file in on_disk]
                return
            except PatchError:
                if not _is_gits_merge(sides, on_disk[0]):
                    raise
        self._trees_so_far = [layer.after for layer in sides.layers]
        if sides.ours and sides.theirs:
            if sides.is_restored:
                self._result.warnings.append(
                    f"{sides.names[0]} was dropped for a pin that does not count, so it stays unless this pin has it"
                )
            yield self._of_both(sides, sides.ours, sides.theirs)
        elif not sides.base:
            yield _as_it_is(sides, sides.layers[0])
        elif not (
            self._does_the_same(sides.base, sides.layers[0]) and _credits(sides.base) == _credits(sides.layers[0])
        ):
            self._result.warnings.append(f"one side removes {sides.names[0]} and the other changes it, so it stays")
            yield _as_it_is(sides, sides.layers[0])

    def _cut_by_pin(self, sides: Sides) -> list[Layer]:
        """Return the versions of a patch that may lack something only because their side's lost pin has it."""
        pairs = zip((sides.ours, sides.theirs), self._lost_pins, strict=True)
        return [layer for layer, pin in pairs if layer and pin and sides.base and pin.may_have_some_of(sides.base)]

    def _as_on_disk(self, sides: Sides, file: PatchFile) -> Layer:
        """Return the side that has this text, or else apply the text to the tree that it fits best."""
        if self._is_on_their_pin:
            layers = sides.layers[::-1]
        else:
            layers = sides.layers
        found = [replace(layer, file=file) for layer in layers if layer.file.digest == file.digest]
        errors = []
        if not found:
            for tree in dict.fromkeys([*(layer.before for layer in layers), *self._trees_so_far]):
                try:
                    found += layers_of(self._store, commit_series(self._store, "", tree, [file]), [file])
                except PatchError as error:
                    errors.append(error)
        if not found:
            raise errors[0]
        best = min(found, key=lambda layer: len(layer.offsets))
        self._result.offsets += best.offsets
        self._trees_so_far = [best.after, *(layer.after for layer in layers)]
        return best

    def _does_the_same(self, old: Layer, new: Layer) -> bool:
        """Whether a patch's change to the source has at most been carried to another base."""
        if old.file.digest == new.file.digest:
            return True
        carried = merge(self._store, old.before, new.before, old.after, renames=self._renames)
        return not carried.stages and carried.tree == new.after

    def _of_both(self, sides: Sides, ours: Layer, theirs: Layer) -> MergedPatch:
        """Start from one side's commits, with all else merged, and fold in what the other side changed in them."""
        base = sides.base
        is_alike = self._does_the_same(ours, theirs)
        ours_changed = not (is_alike or (base and self._does_the_same(base, ours)))
        theirs_changed = not (is_alike or (base and self._does_the_same(base, theirs)))
        cut = self._cut_by_pin(sides)
        if len(cut) == 1:
            starts_from_theirs = cut == [ours]
        else:
            starts_from_theirs = not ours_changed and (theirs_changed or self._is_on_their_pin)
        start = theirs if starts_from_theirs else ours
        other = ours if starts_from_theirs else theirs
        other_changed = ours_changed if starts_from_theirs else theirs_changed
        name = _three_way(base.file.file if base else None, ours.file.file, theirs.file.file)
        # Where the sides have as many mails, each is merged by itself.
        is_aligned = len({len(layer.commits) for layer in (base, ours, theirs) if layer}) == 1
        data = start.file.data
        if is_aligned:
            texts = [(layer.file.data, layer.patch) for layer in (start, ours, theirs)]
            old_text = None
            if base:
                old_text = (base.file.data, base.patch)
            data = merge_prose(texts[0], old_text, texts[1], texts[2], _union)
        elif _credits(other) != _credits(base or start):
            self._warn_of_messages(name, "ours" if start is ours else "theirs")

        picks = []
        for index, commit in enumerate(start.commits):
            if is_aligned:
                old = None
                if base:
                    old = base.commits[index]
                commit = self._credited(name, commit, old, ours.commits[index], theirs.commits[index])
            picks.append(Pick(commit.id, index=index))
            if other_changed and (is_aligned or index == len(start.commits) - 1):
                if is_aligned:
                    part = slice(index, index + 1)
                else:
                    part = slice(None)
                earlier = []
                if base:
                    earlier = base.commits[part]
                picks.append(self._change_of(name, earlier, other.commits[part], is_on_lost_pin=other in cut))
        return MergedPatch(sides, replace(start.file, file=name, data=data), start.strip, picks)

    def _credited(
        self, name: str, commit: StoredCommit, base: StoredCommit | None, ours: StoredCommit, theirs: StoredCommit
    ) -> StoredCommit:
        """Return the commit with the merged author and message."""
        if base:
            old = base.author
        else:
            old = Author()
        person = _three_way(*((author.name, author.email) for author in (old, ours.author, theirs.author)))
        date = _three_way(*((author.time, author.zone) for author in (old, ours.author, theirs.author)))
        if person != (theirs.author.name, theirs.author.email) != (old.name, old.email):
            self._result.warnings.append(f"the two sides give {name} different authors, so it has ours")
        messages = [side.message.encode() if side else b"" for side in (base, ours, theirs)]
        # Both may have added a trailer at the end.
        only_adds = bool(base) and all({*split_lines(messages[0])} <= {*split_lines(text)} for text in messages[1:])
        message, has_conflicts = merge_bytes(*messages, union=only_adds)
        if has_conflicts:
            message = messages[1]
            self._warn_of_messages(name, "ours")
        merged = self._store.commit(commit.tree, commit.parent, message.decode(), Author(*person, *date))
        return self._store.read_commit(merged)

    def _warn_of_messages(self, name: str, side: str) -> None:
        self._result.warnings.append(f"the two sides' messages of {name} cannot be merged, so it has {side}")

    def _change_of(
        self, name: str, base: list[StoredCommit], side: list[StoredCommit], *, is_on_lost_pin: bool
    ) -> Pick:
        """Return what a side changed in a patch: the difference between the old version and its own, on its tree."""
        store = self._store
        old = store.tree_of(side[0].parent)
        if base:
            before = store.tree_of(base[0].parent)
            # What was fitted to a lost pin is a change to that pin's lines, and must conflict where they are missing.
            if is_on_lost_pin:
                yielding = base[-1].tree
                winning = old
            else:
                yielding = old
                winning = base[-1].tree
            old = merge(store, before, yielding, winning, favour_theirs=True, renames=self._renames).tree
        change = store.commit(side[-1].tree, store.commit(old, "", "Before\n"), f"The other change to {name}\n")
        return Pick(change, is_fixup=True)


def _as_it_is(sides: Sides, layer: Layer) -> MergedPatch:
    picks = [Pick(commit.id, index=index) for index, commit in enumerate(layer.commits)]
    return MergedPatch(sides, layer.file, layer.strip, picks)


def _union(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    return merge_bytes(base, ours, theirs, union=True)[0]


def _credits(layer: Layer) -> list[tuple[Author, str]]:
    return [(commit.author, commit.message) for commit in layer.commits]


def _three_way(base: T | None, ours: T, theirs: T) -> T:
    if ours == base:
        return theirs
    return ours


def _is_gits_merge(sides: Sides, file: PatchFile) -> bool:
    """Whether a text is what git makes of the two sides' by lines, so that it holds nothing of the user's."""
    if not (sides.base and sides.ours and sides.theirs):
        return False
    return merge_bytes(sides.base.file.data, sides.ours.file.data, sides.theirs.file.data)[0] == file.data
