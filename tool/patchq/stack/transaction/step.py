"""One change to pin, series and work tree, as the journal and the history keep it."""

from dataclasses import dataclass, field

from patchq.config.pin import Upstream
from patchq.stack.replay.model import Position, Replay
from patchq.stack.writeback.project_file import Gitlink


@dataclass(frozen=True)
class Rewrite:
    """A file of the project, with the hashes of its content; none where there is no file."""

    path: str  # from the project's root
    before: str
    after: str
    # As `lstat` gives them. With 0, which older steps have, the content is whatever is read through any link.
    before_mode: int = 0
    after_mode: int = 0

    def backward(self) -> "Rewrite":
        return Rewrite(self.path, self.after, self.before, self.after_mode, self.before_mode)


@dataclass(frozen=True)
class Head:
    commit: str
    branch: str = ""  # a full ref; none where HEAD is detached


# Some paths of an index, each with its entries as `MODE ID STAGE`. A path with none is not in the index.
IndexEntries = dict[str, list[str]]


@dataclass(frozen=True)
class GitChange:
    """A change to the HEAD and the index of one of the user's repositories: the project's, or a checkout."""

    folder: str  # its top, from the project's root
    before: Head
    after: Head
    entries: IndexEntries = field(default_factory=dict)
    added: list[str] = field(default_factory=list)  # paths to stage as the step leaves their files
    old_entries: IndexEntries = field(default_factory=dict)  # the transaction fills these in

    def backward(self) -> "GitChange":
        return GitChange(self.folder, self.after, self.before, self.old_entries)


@dataclass(frozen=True)
class Step:
    command: str
    before: Position | None  # None where the work tree is left alone
    after: Position | None
    rewrites: list[Rewrite] = field(default_factory=list)  # the transaction fills these in
    old_pin: Upstream | None = None  # where the pin moves
    conflict: Replay | None = None  # it then waits in the work tree
    keeps_edits: bool = False  # only refs move, as the committed files stay the same
    known: list[str] = field(default_factory=list)  # commits whose content is safe to overwrite
    is_undoable: bool = True
    undoes: int = 0  # the number of a step in the history
    gitlinks: list[Gitlink] = field(default_factory=list)
    continues: bool = False  # it is the second half of the step before it, and `undo` takes back both
    half_at: str = ""  # of such a first half, the project's HEAD, as it belongs only to the merge that stopped there
    repositories: list[GitChange] = field(default_factory=list)
    into: str = ""  # the folder that it delivers to, from the project's root. Folders that it empties there go
