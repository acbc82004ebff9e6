"""An applied patch, as a change from one tree to another."""

from dataclasses import dataclass, field

from patchq.errors import PatchError
from patchq.series.folder import PatchFile
from patchq.series.model import Patch
from patchq.series.offset import Note, Offset
from patchq.stack.store.apply_series import base_commit
from patchq.stack.store.objects import Store, StoredCommit
from patchq.stack.store.record import Record


@dataclass(frozen=True, eq=False)
class Layer:
    """One patch, with the tree below it and its commits. A patch that does not apply has none, and its `error`."""

    file: PatchFile
    before: str
    commits: list[StoredCommit] = field(default_factory=list)
    strip: int | None = None  # the -p level at which it applied
    offsets: list[Offset] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    error: PatchError | None = None

    @property
    def after(self) -> str:
        if self.commits:
            return self.commits[-1].tree
        return self.before

    @property
    def steps(self) -> list[str]:
        """The tree after each of its commits."""
        return [commit.tree for commit in self.commits]

    @property
    def message(self) -> str:
        return "\n".join(commit.message for commit in self.commits)

    @property
    def patch(self) -> Patch:
        """What its file says, at the level at which it applied."""
        return self.file.parse(self.strip)


def layers_of(store: Store, series: Record, files: list[PatchFile]) -> list[Layer]:
    """Return the patches of a series that has just been made from these files."""
    layers = {}
    below = base_commit(store, series.base_tree)
    for file, patch in zip(files, series.patches, strict=True):
        layers[file.file] = Layer(file, store.tree_of(below), store.chain(below, patch.commit), patch.strip)
        below = patch.commit
    for offset in series.offsets:
        layers[offset.file].offsets.append(offset)
    for note in series.notes:
        layers[note.file].notes.append(note)
    return list(layers.values())
