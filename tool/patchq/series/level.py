"""Find the -p level of a patch whose names do not begin with `a/` and `b/`."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from patchq.errors import PatchError
from patchq.series.apply import Tree
from patchq.series.folder import PatchFile
from patchq.series.model import Action, Patch
from patchq.series.offset import Note
from patchq.treepath import parents


class _Fit(NamedTuple):
    patch: Patch
    result: str


def has_known_level(file: PatchFile, patch: Patch) -> bool:
    """Whether the level that `patch` was read with holds for any tree."""
    return file.strip is not None or patch.has_usual_prefixes


def read_to_fit(file: PatchFile, tree: Tree, apply: Callable[[Patch], str]) -> Patch:
    """Read a patch at the level that fits the tree. `apply` gives the tree that a reading makes, or raises.

    If no level fits, the result is the reading that names the most files of the tree, for its error.
    """
    usual = file.parse()
    if has_known_level(file, usual):
        return usual
    readings = file.readings()
    fits = []
    for patch in readings:
        try:
            fits.append(_Fit(patch, apply(patch)))
        except PatchError:
            continue
    if not fits:
        return max(readings, key=lambda patch: (_files_found(patch, tree), patch.strip == 1))

    # At -p1, a name with no folder is taken as it is. A level at which every name has enough folders is better.
    fits = [fit for fit in fits if not any(change.is_too_shallow for change in fit.patch.changes)] or fits
    if not any(_files_found(fit.patch, tree) for fit in fits):
        fits = _for_new_files(fits, tree)
    else:
        fits = [fit for fit in fits if _files_found(fit.patch, tree)]
        fits.sort(key=lambda fit: fit.patch.strip != 1)
    best = fits[0]
    other = next((fit for fit in fits if fit.result != best.result), None)
    if other:
        levels = f"-p{best.patch.strip} and -p{other.patch.strip} both fit the tree"
        remedy = "Give the level as `strip` in patchq.toml, under [queue] or in the patch's table."
        note = Note(file.file, best.patch.changes[0].line, f"{levels}, and it was applied with the first", remedy)
        return replace(best.patch, notes=(*best.patch.notes, note))
    return best.patch


def _files_found(patch: Patch, tree: Tree) -> int:
    existing = (change for change in patch.changes if change.action is not Action.CREATE)
    return sum(any(map(tree.is_leaf, (change.source, *change.other_paths))) for change in existing)


def _for_new_files(fits: list[_Fit], tree: Tree) -> list[_Fit]:
    """Order the levels of a patch that only makes files, which applies at any, and leave out the unlikely ones."""

    def folders_found(fit: _Fit) -> int:
        return sum(tree.is_folder(parent) for change in fit.patch.changes for parent in parents(change.path))

    by_level = {fit.patch.strip: fit for fit in fits}
    if 0 not in by_level or 1 not in by_level:
        return [by_level.get(1, fits[0])]
    whole = by_level[0]
    usual = by_level[1]
    has_two_tops = all(len({*change.prefixes}) == 2 for change in usual.patch.changes)  # as in old/ and new/
    if has_two_tops or folders_found(usual) > folders_found(whole):
        return [usual]
    if folders_found(whole) > folders_found(usual):
        return [whole, usual]
    return [usual, whole]
