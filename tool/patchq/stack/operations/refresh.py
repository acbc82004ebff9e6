"""Write patches again, so that they fit the tree exactly."""

from dataclasses import dataclass

from patchq.config import Project
from patchq.reporter import Reporter
from patchq.series.folder import read_series, select
from patchq.series.offset import Fuzzed, Offset
from patchq.stack.operations.finish_replay import conclude
from patchq.stack.operations.series_report import SeriesReport
from patchq.stack.replay.conflict import refuse_conflict
from patchq.stack.replay.model import Purpose, Replay
from patchq.stack.replay.replay import advance, picks_of
from patchq.stack.replay.three_way import ThreeWay
from patchq.stack.store.apply_series import Fuzz, base_commit
from patchq.stack.transaction.transaction import transaction


@dataclass(frozen=True)
class Refreshed:
    report: SeriesReport
    offsets: list[Offset]
    fuzzed: list[Fuzzed]
    merged: list[str]  # the patches that needed a three-way merge


def refresh(project: Project, references: list[str], most_fuzz: int, reporter: Reporter) -> Refreshed:
    with transaction(project, reporter) as change:
        refuse_conflict(change.worktree)
        files = read_series(change.project)
        chosen = {select(files, reference).file for reference in references} or {file.file for file in files}
        fuzz = Fuzz(dict.fromkeys(chosen, most_fuzz), merge=ThreeWay(change.project, change.store, reporter).merge)
        series = change.compute(files, fuzz=fuzz)
        change.refuse_losses(series.head)
        offsets = [offset for offset in series.offsets if offset.file in chosen]
        notes = [note for note in series.notes if note.is_cured_by_refresh]
        inexact = {item.file for item in offsets} | {hunk.file for hunk in fuzz.used} | {note.file for note in notes}
        loose = sorted(chosen & inexact.union(fuzz.merged))

        base = base_commit(change.store, series.base_tree)
        upstream = change.project.config.upstream
        start = change.position(otherwise=series)
        picks = picks_of(change.store, series)
        replay = Replay(Purpose.REFRESH, upstream, series, start, base, base, picks, refreshed=loose)
        if not loose:
            return Refreshed(SeriesReport(Purpose.REFRESH, upstream, tree=series.tree), [], [], [])
        report = conclude(change, advance(change.store, replay, files), files, [series.head])
        return Refreshed(report, offsets, fuzz.used, list(dict.fromkeys(fuzz.merged)))
