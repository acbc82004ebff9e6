"""The parts of a patch that can be taken out one at a time."""

from dataclasses import dataclass, replace

from patchq.series.model import Action, Commit, FileChange, Hunk, Patch


@dataclass(frozen=True)
class Piece:
    """A hunk, a file's new name or mode, or all of a change that adds or removes a file or has no hunk."""

    commit: int  # its index in the patch
    change: FileChange
    hunk: Hunk | None
    is_header: bool = False  # only the new name or mode, of a file that has hunks too

    @property
    def line(self) -> int:
        """Its line in the patch file."""
        hunk = self.hunk or next(iter(self.change.hunks), None)
        if hunk and not self.is_header:
            return hunk.line
        return self.change.line

    def taken_from(self, commit: Commit) -> Commit:
        """Return the commit without this piece. The other hunks go where they went with it."""
        changes = []
        for change in commit.changes:
            if change is not self.change:
                changes.append(change)
            elif self.is_header:
                changes.append(replace(change, action=Action.MODIFY, path=change.source, mode=None))
            elif self.hunk:
                hunks = (replace(hunk, is_taken_out=hunk is self.hunk) for hunk in change.hunks)
                changes.append(replace(change, hunks=tuple(hunks)))
        return replace(commit, changes=tuple(changes))


def pieces_of(patch: Patch) -> list[Piece]:
    pieces = []
    for index, commit in enumerate(patch.commits):
        for change in commit.changes:
            may_create = change.action is Action.MODIFY and len(change.hunks) == 1 and not change.hunks[0].old
            if change.action in (Action.CREATE, Action.COPY, Action.DELETE) or may_create or not change.hunks:
                pieces.append(Piece(index, change, None))
                continue
            if change.action is Action.RENAME or change.mode:
                pieces.append(Piece(index, change, None, is_header=True))
            pieces += [Piece(index, change, hunk) for hunk in change.hunks]
    return pieces
