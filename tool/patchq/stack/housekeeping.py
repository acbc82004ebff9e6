"""Renumber the series, or drop patches from it."""

from dataclasses import replace

from patchq.config import Project
from patchq.errors import ConflictError, PatchError, listing
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile, read_folder, select
from patchq.series.names import usual_width, with_number
from patchq.series.quilt import SERIES
from patchq.stack.commits import base_commit
from patchq.stack.conclude import Report, conclude
from patchq.stack.conflict import refuse_conflict
from patchq.stack.layout import plan
from patchq.stack.render import Rendered
from patchq.stack.replay import advance, picks_of
from patchq.stack.step import Outcome, Replay, Step
from patchq.stack.transaction import Transaction, transaction


def renumber(project: Project, reporter: Reporter) -> Report:
    """It needs no upstream and no series that applies. A work tree that was made from the series follows it."""
    with transaction(project, reporter) as change:
        refuse_conflict(change.worktree)
        project, record = change.project, change.record
        files, names_are_free = read_folder(project.patches), (project.patches / SERIES).is_file()
        numbered = [file.file for file in files if file.number is not None or not names_are_free]
        width = max(usual_width(numbered), len(str(len(numbered))))
        names = {file: with_number(file, number, width) for number, file in enumerate(numbered, 1)}
        new = plan(
            project, files, [Rendered(file, replace(file, file=names.get(file.file, file.file))) for file in files]
        )
        step = Step("renumber", None, None)
        if new.changes and record and record.begins(project.config.upstream, files):
            renamed = change.compute(new.files[: len(record.patches)])
            renamed = replace(renamed, editing=names.get(record.editing, record.editing))
            before = change.position(otherwise=record)
            if renamed.head != record.head:  # a patch with no message is called by its file's name
                step = Step("renumber", before, change.at(renamed), keeps_edits=before.head == record.head)
            elif change.survey.on_branch and not change.survey.operation:
                step = Step("renumber", before, replace(before, record=renamed), keeps_edits=True)
        if new.changes:
            change.commit(step, new.contents)
        return Report("renumber", project.config.upstream, changes=new.changes)


def drop(project: Project, references: list[str], reporter: Reporter) -> Report:
    command = " ".join(["drop", *references])
    with transaction(project, reporter) as change:
        upstream = change.project.config.upstream
        if change.finished == command:
            return Report(command, upstream)
        refuse_conflict(change.worktree)
        files = read_folder(change.project.patches)
        dropped = {select(files, reference).file for reference in references}
        try:
            series = change.compute(files)
        except PatchError:
            return _drop_from_broken(change, command, files, [file for file in files if file.file not in dropped])
        store, base = change.store, base_commit(change.store, series.base_tree)
        change.refuse_losses(series.head)
        picks = [pick for pick in picks_of(store, series) if pick.file not in dropped]
        replay = Replay(command, upstream, series, change.position(otherwise=series), base, base, picks)
        replay = advance(store, replay, files, past_conflicts=True)
        if needing := dict.fromkeys(pick.file for pick in replay.picks if pick.outcome == Outcome.CONFLICT):
            raise ConflictError(
                f"later patches build on {', '.join(sorted(dropped))}:",
                detail=listing(needing),
                hint="Nothing has changed. Drop them too. Or drop the commit with `git rebase -i upstream` in the\n"
                "work tree, resolve the conflicts there, and run `patchq export`.",
            )
        return conclude(change, replay, files, [series.head])


def _drop_from_broken(change: Transaction, command: str, files: list[PatchFile], rest: list[PatchFile]) -> Report:
    """With nothing to merge from, the other patches stay as they are, and the work tree follows if they apply."""
    new = plan(change.project, files, [Rendered(file, file) for file in rest])
    try:
        record = change.compute(rest)
        step = Step(command, change.position(otherwise=record), change.at(record))
    except PatchError as error:
        change.reporter.warn(f"the series still does not apply, so the work tree is left alone: {error.message}")
        step = Step(command, None, None)
    change.commit(step, new.contents)
    return Report(command, change.project.config.upstream, changes=new.changes)
