"""Merge two versions of a series: which patches there are, in what order, and the commits that make each."""

from dataclasses import dataclass, field

from patchq.series.folder import PatchFile
from patchq.stack.replay.model import Pick
from patchq.stack.replay.versions import Version, pair_up
from patchq.stack.store.merge import merge, merge_bytes
from patchq.stack.store.objects import Store


@dataclass(frozen=True, eq=False)
class Sides:
    """One patch as the merge's base and its two sides have it."""

    base: Version | None
    ours: Version | None
    theirs: Version | None


@dataclass
class MergedPatch:
    file: PatchFile  # the text to start from
    strip: int | None
    picks: list[Pick]  # which name no file yet
    is_theirs_alone: bool


@dataclass
class MergedSeries:
    patches: list[MergedPatch] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def merge_series(store: Store, base: list[Version], ours: list[Version], theirs: list[Version]) -> MergedSeries:
    result = MergedSeries()
    for sides in _in_order(store, base, ours, theirs):
        if sides.ours and sides.theirs:
            result.patches.append(_of_both(store, sides.base, sides.ours, sides.theirs, result.warnings))
        elif version := sides.ours or sides.theirs:
            if sides.base and _is_same(store, sides.base, version):
                continue
            if sides.base:
                result.warnings.append(f"one side removes {version.file.file} and the other changes it, so it stays")
            result.patches.append(_as_it_is(version, is_theirs_alone=sides.ours is None))
    return result


def _in_order(store: Store, base: list[Version], ours: list[Version], theirs: list[Version]) -> list[Sides]:
    """Take our order, or theirs if only they changed it, and put the other side's patches behind those before them."""
    our_base, their_base = pair_up(store, base, ours), pair_up(store, base, theirs)
    theirs_of = {old: version for version, old in their_base.items()}
    added = pair_up(store, [v for v in theirs if v not in their_base], [v for v in ours if v not in our_base])
    our_order = []
    for version in ours:
        old = our_base.get(version)
        our_order.append(Sides(old, version, theirs_of.get(old) if old else added.get(version)))
    shared = {sides.theirs: sides for sides in our_order}
    their_order = [shared.get(version) or Sides(their_base.get(version), None, version) for version in theirs]

    def keeps_order(order: list[Sides]) -> bool:
        places = [base.index(sides.base) for sides in order if sides.base]
        return places == sorted(places)

    theirs_lead = keeps_order(our_order) and not keeps_order(their_order)
    order, other = (list(their_order), our_order) if theirs_lead else (list(our_order), their_order)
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


def _as_it_is(version: Version, is_theirs_alone: bool = False) -> MergedPatch:
    picks = [Pick(commit.id, index=index) for index, commit in enumerate(version.commits)]
    return MergedPatch(version.file, version.strip, picks, is_theirs_alone)


def _is_same(store: Store, old: Version, new: Version) -> bool:
    """Whether a patch has at most been renamed, or carried to another base."""
    if old.file.digest == new.file.digest:
        return True
    carried = merge(store, old.before, new.before, old.after)
    return old.message == new.message and not carried.stages and carried.tree == new.after


def _of_both(store: Store, base: Version | None, ours: Version, theirs: Version, warnings: list[str]) -> MergedPatch:
    if _is_same(store, ours, theirs) or (base and _is_same(store, base, theirs)):
        return _as_it_is(ours)
    if base and _is_same(store, base, ours):
        return _as_it_is(theirs)

    merged, last = _as_it_is(ours), ours.commits[-1]
    is_lost = ours.message != theirs.message
    if len(ours.commits) == len(theirs.commits) == 1:
        messages = (version.message.encode() if version else b"" for version in (base, ours, theirs))
        text, is_lost = merge_bytes(*messages)
        if not is_lost:
            author = theirs.commits[0].author if base and base.commits[0].author == last.author else last.author
            merged.picks[-1] = Pick(store.commit(last.tree, last.parent, text.decode(), author))
    if is_lost:
        warnings.append(f"the two sides' messages of {ours.file.file} cannot be merged, so it has ours")
    # What they changed in the patch is the difference between its old version and their own, on their tree.
    old = merge(store, base.before, theirs.before, base.after, favour_theirs=True).tree if base else theirs.before
    change = store.commit(theirs.after, store.commit(old, "", "Before\n"), f"Their change to {theirs.file.file}\n")
    merged.picks.append(Pick(change, is_fixup=True))
    return merged
