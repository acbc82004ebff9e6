"""Make the work tree equal pin + series."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from patchq.config import Project, find_project
from patchq.errors import PatchqError
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile, read_series, select
from patchq.stack.store.record import APPLIER_VERSION, Record
from patchq.stack.transaction.journal import Unfinished, exclusive, journal_in
from patchq.stack.worktree.worktree import WorkTree

if TYPE_CHECKING:
    from patchq.stack.transaction.rescue import Saved
    from patchq.stack.transaction.transaction import Transaction


@dataclass(frozen=True)
class Applied:
    record: Record
    changed: bool = False
    files_written: int = 0
    saved: list["Saved"] = field(default_factory=list)


def apply_for_build(project: Project, files: list[PatchFile], reporter: Reporter) -> Applied:
    """Apply these patches, unless the work tree was made from them. It is then left as it stands, edits and all."""
    with exclusive(project, reporter):
        record = _last_record(project)
        if record and _serves_a_build(record, project, files) and WorkTree(project.worktree).survey():
            return Applied(record)

    from patchq.stack.transaction.transaction import transaction  # late, as it is slow to load

    with transaction(project, reporter) as change:
        if change.finished and (change.project != project or read_series(project) != files):
            raise PatchqError(f"`patchq {change.finished}` has changed the series", hint="Run the command again.")
        return _apply(change, files, for_build=True)


def apply_folder(
    project: Project, reporter: Reporter, to: str | None, *, force: bool = False, edit: bool = False
) -> tuple[Applied, list[PatchFile]]:
    """Apply the patch folder up to the patch that `to` refers to. Also gives the whole series."""
    series: list[PatchFile] = []
    with exclusive(project, reporter):
        project = find_project(project.root)
        record = _last_record(project)
        if record:
            series = read_series(project)
            files, editing = _up_to(series, to, edit)
            if _is_record_of(record, project, files, editing):
                survey = WorkTree(project.worktree).survey()
                if survey and survey.is_exactly(record.head):
                    return Applied(record), series

    from patchq.stack.transaction.transaction import transaction  # late, as it is slow to load

    unfinished = Unfinished.OVERRULE if force else Unfinished.FINISH
    with transaction(project, reporter, unfinished=unfinished) as change:
        latest = read_series(change.project)
        if latest != series:  # otherwise the first reading is kept, as its files have been hashed
            series = latest
        files, editing = _up_to(series, to, edit)
        return _apply(change, files, editing, force=force), series


def _serves_a_build(record: Record, project: Project, files: list[PatchFile]) -> bool:
    if record.editing:
        return record.begins(project, files)
    return record.applier == APPLIER_VERSION and record.is_of(project, files)


def _last_record(project: Project) -> Record | None:
    """Return what the last apply made, or None if a command has been cut off since."""
    if journal_in(project.root).exists():
        return None
    return WorkTree(project.worktree).read_record()


def _up_to(series: list[PatchFile], to: str | None, edit: bool) -> tuple[list[PatchFile], str]:
    """Return the patches to apply, and the name of the one to edit."""
    if to is None:
        files = series
    else:
        files = series[: series.index(select(series, to)) + 1]
    if edit:
        return files, files[-1].file
    return files, ""


def _is_record_of(record: Record, project: Project, files: list[PatchFile], editing: str) -> bool:
    return record.applier == APPLIER_VERSION and record.editing == editing and record.is_of(project, files)


def _is_from_older_applier(record: Record, project: Project, files: list[PatchFile], editing: str) -> bool:
    return record.applier != APPLIER_VERSION and _is_record_of(
        replace(record, applier=APPLIER_VERSION), project, files, editing
    )


def _apply(
    change: "Transaction", files: list[PatchFile], editing: str = "", *, force: bool = False, for_build: bool = False
) -> Applied:
    from patchq.stack.replay.conflict import refuse_conflict
    from patchq.stack.transaction.step import Step

    last = change.record  # an interrupted command, or one that ran meanwhile, may have done the work
    if last and _is_record_of(last, change.project, files, editing) and change.survey.is_exactly(last.head):
        return Applied(last)
    if not force:
        refuse_conflict(change.worktree)
        change.refuse_foreign_folder()
    record = replace(change.compute(files), editing=editing)
    for note in record.notes:
        change.reporter.warn(f"{note.file}:{note.line}: {note.message}")
    if last and last.head == record.head and _is_from_older_applier(last, change.project, files, editing):
        change.renew_record(record)  # it made the same commits, so there is no step to take or to undo
        if not force and (for_build or change.survey.is_exactly(record.head)):
            return Applied(record)
    before = change.position(otherwise=change.compute([], record.base_tree))
    change.commit(Step("edit" if editing else "apply", before, change.at(record)), force=force)
    for offset in record.offsets:
        change.reporter.warn(f"{offset.file}:{offset.line}: hunk applied to {offset.path} at offset {offset.offset:+d}")
    if record.offsets:
        change.reporter.step("`patchq refresh` writes those line numbers into the patches.")
    return Applied(record, True, change.files_written, change.saved)
