"""The series without one patch: the later patches are merged onto the tree below it, as `drop` merges them."""

import itertools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from patchq.lab.trees import Trees, copy_paths
from patchq.stack.store.layers import Layer
from patchq.stack.store.objects import Store


@dataclass(frozen=True)
class Reduced:
    without: str
    put_back: str  # the same series with that one patch: the whole series, if nothing depends on it
    dependents: list[str]  # later patches of which both trees have only the changes under `test.keep`
    fallback: "Reduced | None" = None  # the same without those changes, which may not build by themselves


@dataclass(frozen=True)
class _Footprint:
    """The files that a change touches."""

    paths: set[bytes]
    only_modifies: bool  # it adds and removes none

    @classmethod
    def of(cls, store: Store, trees: list[str]) -> "_Footprint":
        paths = {path for pair in itertools.pairwise(trees) for path in store.differences(*pair)}
        return cls(paths, all(store.leaf(tree, path) for path in paths for tree in trees))

    def is_apart_from(self, other: "_Footprint") -> bool:
        """Whether a merge of the two is sure to take each file as it is. If both move files, one may move a folder."""
        return self.paths.isdisjoint(other.paths) and (self.only_modifies or other.only_modifies)


class Reducer:
    """Leaves out any patch of one series. `depends` has the patches that each says it depends on."""

    def __init__(self, trees: Trees, depends: Mapping[str, set[str]], keep: Callable[[str], bool]) -> None:
        self._trees = trees
        self._store = trees.store
        self._depends = depends
        self.keeps = keep
        self._footprints = [_Footprint.of(trees.store, [layer.before, *layer.steps]) for layer in trees.layers]

    def leave_out(self, file: str) -> Reduced:
        """Return the series without a patch, and without those that depend on it or do not merge without it."""
        store, layer = self._store, self._trees.layers[self._trees.index(file)]
        kept = [path for path in store.differences(layer.before, layer.after) if self.keeps(os.fsdecode(path))]
        return self.vary(file, copy_paths(store, layer.before, layer.after, kept), is_gone=True)

    def vary(self, file: str, tree: str, *, is_gone: bool = False) -> Reduced:
        """Return the series in which a patch gives this tree in place of its own."""
        index = self._trees.index(file)
        after = self._trees.layers[index].after
        without, put_back = _Variation(self._trees, after, tree), _Variation(self._trees, after, after)
        gone = [file] if is_gone else []
        for other, footprint in zip(self._trees.layers[index + 1 :], self._footprints[index + 1 :], strict=True):
            lacking = having = None
            if self._depends[other.file.file].isdisjoint(gone):
                lacking, having = without.taking(other, footprint), put_back.taking(other, footprint)
            if lacking and having:
                without, put_back = lacking, having
            else:
                gone.append(other.file.file)
                without, put_back = without.passing_over(other), put_back.passing_over(other)
        top = self._trees.top
        plain = Reduced(without.on(top), put_back.on(top), [other for other in gone if other != file])
        kept = [path for path in self._store.differences(plain.put_back, top) if self.keeps(os.fsdecode(path))]
        if not kept:
            return plain
        with_tests = [copy_paths(self._store, tree, top, kept) for tree in (plain.without, plain.put_back)]
        return Reduced(with_tests[0], with_tests[1], plain.dependents, plain)


class _Variation:
    """How a tree differs from the series' own at the same patch.

    Most pairs of patches are apart, and the difference then stays as it is. So no tree is written for them, where a
    merge for each pair would write one.
    """

    def __init__(self, trees: Trees, original: str, tree: str) -> None:
        self._trees, self._store, self._tree = trees, trees.store, tree
        self._footprint = _Footprint.of(trees.store, [original, tree])

    def on(self, original: str) -> str:
        """Return the tree that differs from `original` in this way."""
        return copy_paths(self._store, original, self._tree, self._footprint.paths)

    def taking(self, layer: Layer, footprint: _Footprint) -> "_Variation | None":
        """Return the difference once both trees have the next patch. None on a conflict."""
        if self._footprint.is_apart_from(footprint):
            return self
        tree = self._trees.carry(layer, self.on(layer.before))
        return _Variation(self._trees, layer.after, tree) if tree else None

    def passing_over(self, layer: Layer) -> "_Variation":
        """Return the difference once the series has the next patch, and this tree has not."""
        return _Variation(self._trees, layer.after, self.on(layer.before))
