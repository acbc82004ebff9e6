"""Compare the series with the work tree. Nothing is fetched or applied."""

from dataclasses import dataclass, field
from enum import StrEnum

from patchq.config import Project
from patchq.series.folder import PatchFile
from patchq.stack.replay.conflict import explanations, kind_words, read_conflict, revival_warnings
from patchq.stack.store.record import pin_of
from patchq.stack.transaction.journal import journal_in
from patchq.stack.worktree.worktree import WorkTree
from patchq.treepath import show


class State(StrEnum):
    ABSENT = "absent"
    FOREIGN = "foreign"  # not made by patchq, or damaged
    INTERRUPTED = "interrupted"  # a command was cut off, or is still running
    CONFLICT = "conflict"
    EDITING = "editing"  # stopped at a patch by `edit`
    STALE = "stale"  # made from another pin or series
    EDITED = "edited"
    CURRENT = "current"


class PatchState(StrEnum):
    APPLIED = "applied"
    NOT_APPLIED = "not applied"
    CHANGED = "changed"
    MOVED = "moved"
    REMOVED = "removed"


@dataclass
class Status:
    state: State
    patches: dict[str, PatchState]
    tree: str | None = None  # of the last apply
    stopped_at: str | None = None  # the patch that is being edited, or is in conflict
    conflicts: list[str] = field(default_factory=list)
    conflict_kinds: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # on the conflict
    pin_changed: bool = False
    head_moved: bool = False
    commits: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)


def read_status(project: Project, files: list[PatchFile]) -> Status:
    worktree = WorkTree(project.worktree)
    status = Status(State.STALE, {file.file: PatchState.NOT_APPLIED for file in files})
    if journal_in(project.root).exists():
        status.state = State.INTERRUPTED
        return status
    survey = worktree.survey(untracked=True)
    if survey is None or not worktree.has_its_objects():
        if worktree.is_vacant():
            status.state = State.ABSENT
        else:
            status.state = State.FOREIGN
        return status
    status.edited = list(map(show, survey.edited))
    status.untracked = list(map(show, survey.untracked))
    replay = read_conflict(worktree)
    if replay and replay.stopped_at:
        pick = replay.stopped_at
        status.state = State.CONFLICT
        status.stopped_at = replay.name_of(pick)
        status.conflicts = pick.conflicts
        status.conflict_kinds = kind_words(replay, pick)
        status.notes = [*explanations(replay, pick), *revival_warnings(replay, pick)]
        status.patches |= {pick.file: PatchState.APPLIED for pick in replay.picks if pick.file and pick.new}
        return status
    record = worktree.read_record()
    if record is None:
        return status

    digests = {file.file: file.digest for file in files}
    recorded = {applied.file for applied in record.patches}
    order = (file for file in digests if file in recorded)
    for applied in record.patches:
        if applied.file not in digests:
            state = PatchState.REMOVED
        else:
            if next(order) == applied.file:
                state = PatchState.APPLIED
            else:
                state = PatchState.MOVED
            if digests[applied.file] != applied.digest:
                state = PatchState.CHANGED
        status.patches[applied.file] = state
    status.tree = record.tree
    status.pin_changed = record.pin != pin_of(project)
    status.head_moved = survey.head != record.head or not survey.on_branch or bool(survey.operation)
    if status.head_moved and survey.head:
        status.commits = show(worktree.git.run("log", "--format=%h %s", f"{record.head}..HEAD", "--")).splitlines()
    if record.editing and record.begins(project, files):
        status.state = State.EDITING
        status.stopped_at = record.editing
    elif record.is_of(project, files):
        if survey.is_exactly(record.head):
            status.state = State.CURRENT
        else:
            status.state = State.EDITED
    return status
