"""Make the work tree equal pin + series."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from patchq.config import Project
from patchq.files import locked
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile
from patchq.stack.record import Record, read_record
from patchq.stack.worktree import WorkTree

if TYPE_CHECKING:
    from patchq.stack.rescue import Saved


@dataclass(frozen=True)
class Applied:
    record: Record
    changed: bool = False
    files_written: int = 0
    saved: list["Saved"] = field(default_factory=list)


def apply(
    project: Project, files: list[PatchFile], reporter: Reporter, *, force: bool = False, keep_edits: bool = False
) -> Applied:
    """With `keep_edits`, a work tree that was made from this very series is left as it stands."""
    worktree = WorkTree(project.worktree)
    with locked(project.scratch() / "apply.lock", str(worktree.root), reporter):
        survey = worktree.survey()
        record = survey and read_record(worktree.record_path)
        current = record and record.is_of(project.config.upstream, files)
        if survey and record and current and (keep_edits or survey.is_exactly(record.head)):
            return Applied(record)

        from patchq.stack.transaction import Transaction

        transaction = Transaction(project, reporter, force)
        record, files_written = transaction.apply(files, survey)
    for offset in record.offsets:
        reporter.warn(f"{offset.file}:{offset.line}: hunk applied to {offset.path} at offset {offset.offset:+d}")
    return Applied(record, True, files_written, transaction.saved)
