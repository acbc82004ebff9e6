"""Which patches a merge of two versions of a series has, and in what order."""

from dataclasses import dataclass

from patchq.series.folder import PatchFile
from patchq.series.model import blob_id
from patchq.stack.replay.versions import pair_by_lines, pair_up
from patchq.stack.store.layers import Layer
from patchq.stack.store.objects import Store


@dataclass(frozen=True)
class MergedFolder:
    """The patch folder as git's merge and the user have left it. Names are from the folder."""

    listed: list[str]  # the files that it would apply, in their order
    settled: dict[str, PatchFile]  # those of them that are not in conflict
    conflicted: set[str]
    conflicted_blobs: set[str]  # git may hold a patch's text in conflict under another patch's name
    disabled: set[str]
    is_ordered: bool  # by a `series` file that is not in conflict

    def has_in_conflict(self, file: PatchFile) -> bool:
        is_gone = file.file not in self.settled
        return file.file in self.conflicted or (is_gone and blob_id(file.data) in self.conflicted_blobs)


@dataclass(frozen=True, eq=False)
class Sides:
    """One patch as the merge's base and its two sides have it. One that is only on disk has a name alone."""

    base: Layer | None = None
    ours: Layer | None = None
    theirs: Layer | None = None
    new_name: str = ""

    @property
    def layers(self) -> list[Layer]:
        return [layer for layer in (self.ours, self.theirs) if layer]

    @property
    def is_restored(self) -> bool:
        """Whether a side had dropped it for a pin that does not count. The base's version stands in for that side."""
        return self.base in self.layers

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(layer.file.file for layer in self.layers)) or [self.new_name]


def merged_order(
    store: Store, base: list[Layer], ours: list[Layer], theirs: list[Layer], folder: MergedFolder
) -> list[Sides]:
    return _as_listed(_in_order(store, base, ours, theirs), folder)


def _in_order(store: Store, base: list[Layer], ours: list[Layer], theirs: list[Layer]) -> list[Sides]:
    """Take our order, or theirs if only they changed it, and put the other side's patches behind those before them."""
    our_base = pair_up(store, base, ours)
    their_base = pair_up(store, base, theirs)
    theirs_of = {old: layer for layer, old in their_base.items()}
    # Two new patches are one only by what they change. Names such as "Fix build" say nothing.
    added = pair_by_lines(store, [p for p in theirs if p not in their_base], [p for p in ours if p not in our_base])
    our_order = []
    for layer in ours:
        old = our_base.get(layer)
        if old:
            our_order.append(Sides(old, layer, theirs_of.get(old)))
        else:
            our_order.append(Sides(None, layer, added.get(layer)))
    shared = {sides.theirs: sides for sides in our_order}
    their_order = [shared.get(layer) or Sides(their_base.get(layer), None, layer) for layer in theirs]

    def keeps_order(order: list[Sides]) -> bool:
        places = [base.index(sides.base) for sides in order if sides.base]
        return places == sorted(places)

    theirs_lead = keeps_order(our_order) and not keeps_order(their_order)
    if theirs_lead:
        order = list(their_order)
        other = our_order
    else:
        order = list(our_order)
        other = their_order
    position = 0
    for sides in other:
        if sides in order:
            position = order.index(sides) + 1
            continue
        while position < len(order) and order[position].base is None:  # behind what the leading side added here
            position += 1
        order.insert(position, sides)
        position += 1
    return order


def _as_listed(order: list[Sides], folder: MergedFolder) -> list[Sides]:
    """Add the patches that are only on disk, and take the order of a `series` file that is not in conflict."""
    by_name = {name: sides for sides in order for name in sides.names}
    position = 0
    for name in folder.listed:
        if name not in by_name and name in folder.settled:
            by_name[name] = Sides(new_name=name)
            order.insert(position, by_name[name])
        if name in by_name:
            position = order.index(by_name[name]) + 1
    if not folder.is_ordered:
        return order
    places = {}
    place = -1
    for sides in order:  # one that the file does not list stays behind the one before it
        place = next((folder.listed.index(name) for name in sides.names if name in folder.listed), place)
        places[sides] = place
    return sorted(order, key=places.__getitem__)
