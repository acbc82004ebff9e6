"""A pin to which one side of a merge had moved, and which the merge does not keep.

That side's rebase took out of the series whatever its pin has. The pin that counts may still need those changes.
"""

from dataclasses import dataclass

from patchq.stack.replay.already_upstream import compare
from patchq.stack.replay.versions import lines_changed_by, pair_up
from patchq.stack.store.diffs import changed_lines
from patchq.stack.store.layers import Layer
from patchq.stack.store.merge import merge
from patchq.stack.store.objects import Store


@dataclass(frozen=True)
class LostPin:
    store: Store
    old_tree: str  # of the pin at the merge's base
    tree: str

    def may_have_some_of(self, patch: Layer) -> bool:
        """Whether a patch of the merge's base fails to make all its changes, cleanly, on this pin."""
        store = self.store
        paths = store.differences(patch.before, patch.after)
        old_pin, pin, before, after = (
            store.only(tree, paths) for tree in (self.old_tree, self.tree, patch.before, patch.after)
        )
        if old_pin == pin:
            return False
        below = merge(store, old_pin, before, pin, favour_theirs=True)
        carried = merge(store, before, below.tree, after)
        comparison = compare(store, before, below.tree, after, carried)
        if below.stages or carried.stages or comparison.is_taken or comparison.places:
            return True
        if store.differences(below.tree, carried.tree) != paths:
            return True
        commit = store.commit(carried.tree, store.commit(below.tree, "", "Before\n"), "After\n")
        return changed_lines(store, commit) != lines_changed_by(store, patch)

    def with_taken_patches(self, base: list[Layer], side: list[Layer]) -> list[Layer]:
        """Return the side's series with those of the base's patches back in their places that it lost to this pin."""
        successors = {old: new for new, old in pair_up(self.store, base, side).items()}
        series = list(side)
        position = 0
        for patch in base:
            if patch in successors:
                position = series.index(successors[patch]) + 1
            elif self.may_have_some_of(patch):
                series.insert(position, patch)
                position += 1
        return series
