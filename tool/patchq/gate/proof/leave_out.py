"""The series without one patch."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from patchq.gate.trees import Trees, copy_paths, merge


@dataclass(frozen=True)
class Reduced:
    without: str
    put_back: str  # the same series with that one patch: the whole series, if nothing depends on it
    dependents: list[str]  # later patches that neither tree has


def leave_out(trees: Trees, file: str, depends: Mapping[str, set[str]], keep: Callable[[str], bool]) -> Reduced:
    """A later patch goes too if it says that it depends on one that has gone, or does not merge without it."""
    store, index = trees.store, trees.index(file)
    layer, later = trees.layers[index], trees.layers[index + 1 :]
    kept = {path for path in store.differences(layer.before, layer.after) if keep(os.fsdecode(path))}
    without, put_back = copy_paths(store, layer.before, layer.after, kept), layer.after
    is_named = any(file in names for names in depends.values())
    if not is_named and (reverted := merge(store, layer.after, trees.top, without)):
        return Reduced(reverted, trees.top, [])

    gone = [file]
    for other in later:
        lacking, having = (merge(store, other.before, tree, other.after) for tree in (without, put_back))
        if lacking and having and depends[other.file.file].isdisjoint(gone):
            without, put_back = lacking, having
        else:
            gone.append(other.file.file)
    return Reduced(without, put_back, gone[1:])
