"""The series as trees in a repository of the gate's own, so that nothing here touches the user's work tree."""

import glob
import itertools
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from patchq.config import Project
from patchq.errors import PatchError
from patchq.files import locked
from patchq.git import Git
from patchq.lab.memo import Memo
from patchq.overlays import read_overlays
from patchq.reporter import Reporter
from patchq.series.apply import Growth
from patchq.series.folder import PatchFile
from patchq.stack.store.apply_series import commit_series, refuse_changes_to
from patchq.stack.store.base_tree import import_base
from patchq.stack.store.layers import Layer, layers_of
from patchq.stack.store.merge import merge
from patchq.stack.store.objects import Store


@dataclass(frozen=True)
class Trees:
    git_dir: Path
    store: Store
    base: str
    layers: list[Layer]
    memo: Memo

    def carry(self, layer: Layer, tree: str) -> str | None:
        """Return `tree` with each of a patch's commits merged in turn, or None on a conflict."""
        key = ["carry", layer.before, layer.steps, tree]
        result = self.memo.recall(
            key, lambda: _carry_layer(self.store, layer, tree) or "", lambda kept: not kept or self.store.has(kept)
        )
        return result or None

    @property
    def top(self) -> str:
        return self.layers[-1].after if self.layers else self.base

    def index(self, file: str) -> int:
        return self._positions[file]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {layer.file.file: index for index, layer in enumerate(self.layers)}


def open_trees(project: Project, files: list[PatchFile], reporter: Reporter, *, reuse: bool = True) -> Trees:
    git = Git(project.scratch() / "gate.git")
    with locked(project.scratch() / "gate.lock", str(git.git_dir), reporter):
        git.init()
        store = Store(git.git_dir)
        base = import_base(project, store, reporter)
    layers, growth, overlays = list[Layer](), Growth(), read_overlays(project)
    for file in files:
        layers.append(add_layer(store, layers[-1].after if layers else base, file, growth, overlays))
    return Trees(git.git_dir, store, base, layers, Memo(git.git_dir / "memo.json", reuse=reuse))


def add_layer(
    store: Store, tree: str, file: PatchFile, growth: Growth | None = None, reserved: Collection[bytes] = ()
) -> Layer:
    try:
        record = commit_series(store, "", tree, [file], growth)
        refuse_changes_to(store, reserved, record)
    except PatchError as error:
        return Layer(file, tree, error=error)
    return layers_of(store, record, [file])[0]


def carry(store: Store, before: str, after: str, tree: str) -> str | None:
    """Return `tree` with the change from `before` to `after`, by the merge that `drop` uses. None on a conflict."""
    merged = merge(store, before, tree, after)
    return None if merged.stages else merged.tree


def _carry_layer(store: Store, layer: Layer, tree: str) -> str | None:
    for before, after in itertools.pairwise([layer.before, *layer.steps]):
        carried = carry(store, before, after, tree)
        if carried is None:
            return None
        tree = carried
    return tree


def copy_paths(store: Store, tree: str, source: str, paths: Iterable[bytes]) -> str:
    """Return `tree` with these files as `source` has or lacks them."""
    return store.edit(tree, {path: store.leaf(source, path) for path in paths})


def find_mutants(project: Project, pattern: str) -> list[str]:
    """List the files that a pattern names, from the project's root."""
    found = [pattern] if (project.root / pattern).exists() else glob.glob(pattern, root_dir=project.root)  # noqa: PTH207
    return sorted(path for path in found if (project.root / path).is_file())


def apply_mutants(project: Project, trees: Trees, patterns: tuple[str, ...]) -> list[Layer]:
    paths = dict.fromkeys(path for pattern in patterns for path in find_mutants(project, pattern))
    return [add_layer(trees.store, trees.top, PatchFile(path, (project.root / path).read_bytes())) for path in paths]
