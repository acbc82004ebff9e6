"""Number the patches of each folder from 1, in their present order."""

import posixpath
from collections import defaultdict
from dataclasses import replace

from patchq.config import Project
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile, read_series
from patchq.series.names import usual_width, with_number
from patchq.series.quilt import SERIES
from patchq.stack.operations.finish_replay import write_plan
from patchq.stack.operations.series_report import SeriesReport
from patchq.stack.replay.conflict import refuse_conflict
from patchq.stack.transaction.step import Step
from patchq.stack.transaction.transaction import transaction
from patchq.stack.writeback.patch_folder import plan
from patchq.stack.writeback.patch_text import Rendered


def renumber(project: Project, reporter: Reporter) -> SeriesReport:
    """Number the patches from 1. The series need not apply, and a work tree that was made from it follows."""
    with transaction(project, reporter) as change:
        refuse_conflict(change.worktree)
        project = change.project
        record = change.record
        files = read_series(project)
        names = _new_names(files, is_listed=(project.patches / SERIES).is_file())
        new = plan(
            project, files, [Rendered(file, replace(file, file=names.get(file.file, file.file))) for file in files]
        )
        step = Step("renumber", None, None)
        if new.changes and record and record.begins(project, files):
            renamed = change.compute(new.files[: len(record.patches)])
            renamed = replace(renamed, editing=names.get(record.editing, record.editing))
            before = change.position(otherwise=record)
            if renamed.head != record.head:  # a patch with no message is called by its file's name
                step = Step("renumber", before, change.at(renamed), keeps_edits=before.head == record.head)
            elif change.survey.on_branch and not change.survey.operation:
                step = Step("renumber", before, replace(before, record=renamed), keeps_edits=True)
        if new.changes:
            write_plan(change, step, new)
        return SeriesReport(None, project.config.upstream, changes=new.changes)


def _new_names(files: list[PatchFile], *, is_listed: bool) -> dict[str, str]:
    """Number each folder's patches from 1. Where a `series` file gives the order, a name with no number stays."""
    folders = defaultdict(list)
    for file in files:
        folder = posixpath.dirname(file.file)
        if file.number is not None or not (is_listed or folder):
            folders[folder].append(file.file)
    names = {}
    for numbered in folders.values():
        width = max(usual_width(numbered), len(str(len(numbered))))
        for number, name in enumerate(numbered, 1):
            names[name] = with_number(name, number, width)
    return names
