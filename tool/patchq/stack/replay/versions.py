"""Two versions of a series: each applied to its own pin, and which patch of one is which of the other."""

from collections import Counter
from collections.abc import Callable, Hashable

from patchq.config import Project
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile
from patchq.stack.store.apply_series import commit_series
from patchq.stack.store.base_tree import import_base
from patchq.stack.store.diffs import changed_lines
from patchq.stack.store.layers import Layer, layers_of
from patchq.stack.store.objects import Store
from patchq.stack.store.record import Record

# The surest first.
_NAMES: list[Callable[[Layer], Hashable]] = [
    lambda layer: layer.file.digest,
    lambda layer: layer.file.file,
    lambda layer: layer.file.name,
    lambda layer: layer.commits[0].subject,
]


def apply_version(project: Project, store: Store, files: list[PatchFile], reporter: Reporter) -> Record:
    return commit_series(store, "", import_base(project, store, reporter), files)


def layers_at(project: Project, store: Store, files: list[PatchFile], reporter: Reporter) -> list[Layer]:
    return layers_of(store, apply_version(project, store, files, reporter), files)


def lines_changed_by(store: Store, layer: Layer) -> Counter[tuple[str, str]]:
    """Count each line that a patch adds or removes, with its file."""
    return changed_lines(store, store.commit(layer.after, store.commit(layer.before, "", "Before\n"), "After\n"))


def pair_up(store: Store, old: list[Layer], new: list[Layer]) -> dict[Layer, Layer]:
    """Return the old version of each new patch that has one: by its bytes, its name, its subject or its lines."""
    pairs: dict[Layer, Layer] = {}
    for key in _NAMES:
        taken = set(pairs.values())
        free = {key(layer): layer for layer in reversed(old) if layer not in taken}
        for layer in new:
            if layer not in pairs and key(layer) in free:
                pairs[layer] = free.pop(key(layer))
    taken = set(pairs.values())
    old = [layer for layer in old if layer not in taken]
    return pairs | pair_by_lines(store, old, [layer for layer in new if layer not in pairs])


def pair_by_lines(store: Store, old: list[Layer], new: list[Layer]) -> dict[Layer, Layer]:
    """Return for each new patch the old one, if any, with which it shares most of its changed lines."""
    if not (old and new):
        return {}
    pairs = {}
    rest = {layer: lines_changed_by(store, layer) for layer in old}
    for layer in new:
        lines = lines_changed_by(store, layer)
        shared = {other: (other_lines & lines).total() for other, other_lines in rest.items()}
        best = max(shared, key=shared.__getitem__, default=None)
        if best and 2 * shared[best] > max(lines.total(), rest[best].total()):
            pairs[layer] = best
            del rest[best]
    return pairs
