"""End a replay: write its commits as the series, or leave its conflict in the work tree."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from patchq.config import FILE_NAME
from patchq.errors import listing
from patchq.series.folder import PatchFile
from patchq.stack.operations.series_report import SeriesReport, carried
from patchq.stack.replay.conflict import conflict_error
from patchq.stack.replay.model import Pick, Position, Purpose, Replay
from patchq.stack.replay.remembered import with_remembered
from patchq.stack.replay.replay import merge_pick
from patchq.stack.store.apply_series import commit_series, refuse_changes_to
from patchq.stack.store.record import Record, pin_of
from patchq.stack.transaction.rescue import keep_commit
from patchq.stack.transaction.step import Step
from patchq.stack.transaction.transaction import Transaction
from patchq.stack.worktree.worktree import conflict_style
from patchq.stack.writeback.merged_folder import paths_to_stage
from patchq.stack.writeback.other_pins import moved_submodules
from patchq.stack.writeback.overlay_edits import overlays_after
from patchq.stack.writeback.patch_folder import FolderPlan
from patchq.stack.writeback.project_file import read_project_file
from patchq.stack.writeback.series_plan import plan_series


def conclude(
    transaction: Transaction, replay: Replay, files: list[PatchFile], known: list[str], *, force: bool = False
) -> SeriesReport:
    """Write the series, or stop at the conflict. `known` are commits of the work tree that the replay has taken in."""
    store = transaction.store
    survey = transaction.survey
    old_pin = transaction.project.config.upstream
    if replay.stopped_at:
        return wait_at_conflict(transaction, _as_offered(transaction, replay, replay.stopped_at), known, force=force)

    project = transaction.project
    new = plan_series(project, store, replay, files)
    overlays = overlays_after(project, store, replay)[0]
    pin = pin_of(project.at(replay.upstream), overlays)
    links = []
    if replay.purpose.moves_pin:
        links = moved_submodules(project, replay.upstream)
    record = commit_series(store, pin, store.tree_of(replay.base), new.files)
    assert record.tree == store.tree_of(replay.head)
    refuse_changes_to(store, overlays, record)
    writes = links or any(read_project_file(path) != file for path, file in new.contents.items())
    continues = replay.purpose is Purpose.RESOLVE
    stage = []
    if continues:
        stage = paths_to_stage(project, new.files, new.contents)
    if writes or continues or (replay.upstream, record, record.head) != (old_pin, transaction.record, survey.head):
        step = Step(
            replay.command,
            replay.start,
            Position.at(replay.base, record),
            old_pin=old_pin if old_pin != replace(replay.upstream, rev=old_pin.rev) else None,
            keeps_edits=bool(survey.edited) and survey.on_branch and store.tree_of(survey.head) == record.tree,
            known=known,
            gitlinks=links,
            continues=continues,
        )
        _keep_unwritten_commits(transaction, replay, record)
        for pick in (pick for pick in replay.picks if pick.origin and not pick.new):
            transaction.reporter.warn(f"`{store.read_commit(pick.old).subject}` changes nothing here, and is left out")
        write_plan(transaction, step, new, stage=stage, force=force)
    return SeriesReport(replay.purpose, replay.upstream, carried(transaction.store, replay), new.changes, record.tree)


def wait_at_conflict(
    transaction: Transaction, replay: Replay, known: list[str], *, files: str = "", force: bool = False
) -> SeriesReport:
    """Leave a replay's conflict in the work tree. That gets the commit `files`, or else the one with the markers."""
    store = transaction.store
    pick = replay.stopped_at
    assert pick
    # One commit that reaches the picks and the proposal keeps them from git's garbage collection.
    trees = []
    if pick.proposal:
        trees = [pick.marked, pick.proposal.tree]
    held = [
        replay.series.head,
        *(other.old for other in replay.picks),
        *(store.commit(t, "", "A proposal\n") for t in trees),
    ]
    replay = replace(replay, series=replace(replay.series, head=store.hold(held, replay.series.tree)))
    stop = Position(replay.base, replay.start.applied, replay.head, files or replay.marked, None)
    transaction.commit(Step(replay.command, None, stop, conflict=replay, known=known, is_undoable=False), force=force)
    error = conflict_error(transaction.worktree, replay)
    return SeriesReport(replay.purpose, replay.upstream, carried(transaction.store, replay), error=error)


def write_plan(
    transaction: Transaction, step: Step, new: FolderPlan, *, stage: Sequence[Path] = (), force: bool = False
) -> None:
    """Commit a step that rewrites the patch folder, and say what that takes out of patchq.toml."""
    transaction.commit(step, new.contents, stage=stage, force=force)
    for removed in new.removed_settings:
        text = textwrap.indent(removed.strip(), "  ")
        transaction.reporter.warn(f"this is taken out of {FILE_NAME}, and `patchq undo` brings it back:\n{text}")


def _as_offered(transaction: Transaction, replay: Replay, pick: Pick) -> Replay:
    """Return the stopped replay with the files for the user: an earlier resolution, or markers in their style."""
    store = transaction.store
    remembered = with_remembered(store, replay, pick)
    if remembered:
        return remembered
    # The style comes after the outcome, which must not depend on anyone's settings.
    if replay.stages:
        style = conflict_style(store.git_dir)
    else:
        style = "merge"
    if style == "merge":
        return replay
    marked = merge_pick(store, replay, pick, style=style)
    return replace(replay, marked=store.commit(marked.tree, replay.head, "A conflict\n"), stages=marked.stages)


def _keep_unwritten_commits(transaction: Transaction, replay: Replay, record: Record) -> None:
    """Save the user's commits if the author or the message of any is in no patch, as when it is folded or empty."""
    store = transaction.store
    start = replay.start
    if start.head == start.applied:
        return
    written = [*store.chain("", record.head), *store.chain("", start.applied)]
    said = {(commit.author.name, commit.author.email, *commit.message.split()) for commit in written}
    # `git commit --fixup` writes such a message by itself.
    said |= {(commit.author.name, commit.author.email, "fixup!", *commit.subject.split()) for commit in written}
    ids = {commit.id for commit in written}
    unwritten = [
        commit
        for commit in store.chain(start.base, start.head)
        if commit.id not in ids
        and (
            (commit.author.name, commit.author.email, *commit.message.split()) not in said or "\ufffd" in commit.message
        )
    ]
    if unwritten:
        subjects = listing(f"  {commit.id[:10]} {commit.subject}" for commit in unwritten)
        ref = keep_commit(store, start.head)
        transaction.reporter.warn(
            f"no patch has the message and author of these commits, which are kept in {ref}:\n{subjects}"
        )
