"""Drop patches from the series."""

from patchq.config import Project
from patchq.errors import ConflictError, PatchError, listing
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile, read_series, select
from patchq.stack.operations.finish_replay import conclude, write_plan
from patchq.stack.operations.series_report import SeriesReport
from patchq.stack.replay.conflict import refuse_conflict
from patchq.stack.replay.model import PickOutcome, Purpose, Replay
from patchq.stack.replay.replay import advance, picks_of
from patchq.stack.store.apply_series import base_commit
from patchq.stack.transaction.step import Step
from patchq.stack.transaction.transaction import Transaction, transaction
from patchq.stack.writeback.patch_folder import plan
from patchq.stack.writeback.patch_text import Rendered


def drop(project: Project, references: list[str], reporter: Reporter) -> SeriesReport:
    command = " ".join(["drop", *references])
    with transaction(project, reporter) as change:
        upstream = change.project.config.upstream
        if change.finished == command:
            return SeriesReport(Purpose.DROP, upstream)
        refuse_conflict(change.worktree)
        files = read_series(change.project)
        dropped = {select(files, reference).file for reference in references}
        try:
            series = change.compute(files)
        except PatchError:
            return _drop_from_broken(change, command, files, [file for file in files if file.file not in dropped])
        store = change.store
        base = base_commit(change.store, series.base_tree)
        change.refuse_losses(series.head)
        picks = [pick for pick in picks_of(store, series) if pick.file not in dropped]
        replay = Replay(
            Purpose.DROP, upstream, series, change.position(series), base, base, picks, arguments=references
        )
        replay = advance(store, replay, files, past_conflicts=True)
        needing = dict.fromkeys(pick.file for pick in replay.picks if pick.outcome == PickOutcome.CONFLICT)
        if needing:
            raise ConflictError(
                f"later patches build on {', '.join(sorted(dropped))}:",
                detail=listing(needing),
                hint="Nothing has changed. Drop them too. Or drop the commit with `git rebase -i upstream` in the\n"
                "work tree, resolve the conflicts there, and run `patchq export`.",
            )
        return conclude(change, replay, files, [series.head])


def _drop_from_broken(change: Transaction, command: str, files: list[PatchFile], rest: list[PatchFile]) -> SeriesReport:
    """Drop patches from a series that does not apply. The others stay as they are, and are applied if they can be."""
    new = plan(change.project, files, [Rendered(file, file) for file in rest])
    try:
        record = change.compute(rest)
        step = Step(command, change.position(otherwise=record), change.at(record))
    except PatchError as error:
        change.reporter.warn(f"the series still does not apply, so the work tree is left alone: {error.message}")
        step = Step(command, None, None)
    write_plan(change, step, new)
    return SeriesReport(Purpose.DROP, change.project.config.upstream, changes=new.changes)
