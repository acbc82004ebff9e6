"""Move pin and series to another upstream, and go on from a conflict or back."""

import os
from contextlib import suppress
from dataclasses import replace

from patchq.config import Project
from patchq.config.pin import Upstream
from patchq.errors import ConflictError, UsageError, WouldLoseWorkError, listing
from patchq.overlays import read_overlays
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile, read_series
from patchq.series.model import Blob
from patchq.stack.operations.finish_replay import conclude, wait_at_conflict
from patchq.stack.operations.series_report import SeriesReport
from patchq.stack.operations.undo import take_back_half, undo_last
from patchq.stack.replay.conflict import conflict_error, read_conflict, refuse_conflict, revival, title_of
from patchq.stack.replay.model import Pick, PickOutcome, Purpose, Replay
from patchq.stack.replay.rebaser import Rebaser
from patchq.stack.replay.remembered import remember
from patchq.stack.replay.resolution import refuse_markers, resolved_tree, tree_at_conflict
from patchq.stack.store.apply_series import base_commit
from patchq.stack.store.base_tree import import_upstream
from patchq.stack.store.objects import Store
from patchq.stack.transaction.step import Step
from patchq.stack.transaction.transaction import Transaction, transaction
from patchq.stack.writeback.other_pins import moved_files, without_branch
from patchq.treepath import show
from patchq.upstream.resolve import new_pin


def rebase(project: Project, revision: str, archive: str, subdir: str | None, reporter: Reporter) -> SeriesReport:
    with transaction(project, reporter) as change:
        refuse_conflict(change.worktree)
        files = read_series(change.project)
        series = change.compute(files)
        change.refuse_losses(series.head)
        upstream = without_branch(change.project, new_pin(change.project, revision, archive, subdir, reporter))
        moved_files(change.project, upstream)  # so that a place which cannot take it is known before any conflict
        _warn_of_hidden_changes(change, upstream)
        replay = Rebaser(change.project, change.store, files, series, reporter).onto(
            upstream, change.base_tree(upstream)
        )
        return conclude(change, replace(replay, start=change.position(series)), files, [series.head])


def write_rebase(change: Transaction, replay: Replay, source: Store) -> SeriesReport:
    """Write a finished replay of a `Rebaser` as one step. `source` is the store that it was made in."""
    assert all(pick.outcome not in (PickOutcome.WAITING, PickOutcome.CONFLICT) for pick in replay.picks)
    refuse_conflict(change.worktree)
    store = change.store
    files = read_series(change.project)
    series = change.compute(files)
    base_tree = change.base_tree(replay.upstream)
    is_same = series.patches == replay.series.patches and series.head == replay.series.head
    if not is_same or base_commit(store, base_tree) != replay.base:
        message = f"the pin, the patches or the overlays changed while `patchq {replay.command}` ran"
        raise WouldLoseWorkError(message, hint="Nothing has been written. Run the command again.")
    tree = base_tree
    for commit in source.chain(replay.base, replay.head):
        changes = source.changes(commit)
        for mode, object_id in filter(None, changes.values()):
            store.add_blob(Blob(mode, source.data(object_id)))
        tree = store.edit(tree, changes)
        store.commit(tree, commit.parent, commit.message, commit.author)
    upstream = without_branch(change.project, replay.upstream)
    _warn_of_hidden_changes(change, upstream)
    replay = replace(replay, upstream=upstream, series=series, start=change.position(series))
    return conclude(change, replay, files, [series.head])


def _warn_of_hidden_changes(change: Transaction, upstream: Upstream) -> None:
    """Name each file that upstream has changed and that an overlay replaces."""
    overlays = read_overlays(change.project)
    if not overlays:
        return
    sides = (change.project, change.project.at(upstream))
    old, new = (import_upstream(side, change.store, change.reporter) for side in sides)
    for path, file in overlays.items():
        if change.store.entry(old, path) != change.store.entry(new, path):
            change.reporter.warn(f"upstream has changed {show(path)}, which {file.source} replaces")


def go_on(project: Project, reporter: Reporter, *, skip: bool) -> SeriesReport:
    with transaction(project, reporter) as change:
        if _has_just_ended(change):
            return SeriesReport(None, change.project.config.upstream)
        replay = _waiting(change)
        if skip and change.finished:  # this may be another conflict than the one that the user saw
            raise conflict_error(change.worktree, replay)
        return resume(change, replay, skip=skip)


def accept(project: Project, reporter: Reporter) -> SeriesReport:
    """Take the proposal. Go on if it settles the whole conflict, or else wait with the rest of it."""
    with transaction(project, reporter) as change:
        if _has_just_ended(change):
            return SeriesReport(None, change.project.config.upstream)
        replay = _waiting(change)
        store = change.store
        pick = replay.stopped_at
        assert pick
        if change.finished:  # this may be another proposal than the one that the user saw
            raise conflict_error(change.worktree, replay)
        if not pick.proposal:
            hint = "Resolve it, then run `patchq rebase --continue`."
            raise ConflictError(f"nothing is proposed for the conflict in {title_of(replay, pick)}", hint=hint)
        proposed = {
            path: store.leaf(pick.proposal.tree, path) for path in store.differences(pick.marked, pick.proposal.tree)
        }
        on_disk = tree_at_conflict(change.worktree, change.survey, store, replay, pick)
        offered = store.tree_of(replay.marked)
        edited = [
            path for path in proposed if store.leaf(on_disk, path) not in (store.leaf(offered, path), proposed[path])
        ]
        if edited:
            raise WouldLoseWorkError(
                "the proposal would overwrite your changes to these files:",
                detail=listing(str(change.worktree.root / show(path)) for path in edited),
                hint="Finish them by hand, and run `patchq rebase --continue`.",
            )
        tree = store.edit(on_disk, proposed)
        if pick.proposal.is_whole:
            refuse_markers(change.worktree, store, replay, pick, tree)
            return _take(change, replay, pick, tree, [store.commit(on_disk, replay.head, "Edits\n")])
        return _wait_with_the_rest(change, replay, pick, store.edit(offered, proposed), tree)


def _wait_with_the_rest(change: Transaction, replay: Replay, pick: Pick, marked: str, tree: str) -> SeriesReport:
    """Put a proposal that leaves some conflicts into the files. `tree` is `marked` with the user's edits elsewhere."""
    assert pick.proposal
    store = change.store
    unsettled = pick.proposal.unsettled
    known = [replay.marked, _staged(change, replay.head)]
    rest = replace(
        pick,
        conflicts=unsettled,
        kinds={path: pick.kinds[path] for path in unsettled},
        regions=[region for region in pick.regions if not region.rule],
        marked=pick.proposal.tree,
        proposal=None,
    )
    unmerged = set(map(os.fsdecode, change.survey.unmerged)).intersection(unsettled)
    replay = replace(
        replay,
        picks=[rest if other is pick else other for other in replay.picks],
        marked=store.commit(marked, replay.head, "A conflict\n"),
        stages=[stage for stage in replay.stages if stage.partition("\t")[2] in unmerged],
        is_remembered=False,
    )
    return wait_at_conflict(change, replay, known, files=store.commit(tree, replay.marked, "Edits\n"))


def resume(change: Transaction, replay: Replay, *, skip: bool = False) -> SeriesReport:
    store = change.store
    pick = replay.stopped_at
    assert pick
    files = _unchanged_files(change, replay)
    if not skip:
        return _take(change, replay, pick, resolved_tree(change.worktree, change.survey, store, replay, pick), [])
    known = [replay.start.files, replay.marked]
    replay = Rebaser(change.project, store, files, replay.series, change.reporter).go_on(
        replay, store.tree_of(replay.head)
    )
    return conclude(change, replay, files, known, force=True)  # whatever the user had made of the conflict is saved


def _take(change: Transaction, replay: Replay, pick: Pick, tree: str, known: list[str]) -> SeriesReport:
    """Go on with this tree as the resolution."""
    store = change.store
    files = _unchanged_files(change, replay)
    staged = _staged(change, change.survey.head)
    _keep_resolution(change, replay, pick, tree, staged)
    known = [
        *known,
        replay.start.files,
        replay.marked,
        staged,
        store.commit(tree, change.survey.head, "A resolution\n"),
    ]
    for path in pick.deleted_upstream:
        if store.leaf(tree, os.fsencode(path)):
            change.reporter.warn(f"this resolution {revival(replay, path)}")
    replay = Rebaser(change.project, store, files, replay.series, change.reporter).go_on(replay, tree)
    return conclude(change, replay, files, known)


def _staged(change: Transaction, parent: str) -> str:
    """Return a commit of the index."""
    store = change.store
    survey = change.survey
    return store.commit(store.edit(store.tree_of(survey.head), survey.staged), parent, "Staged changes\n")


def _keep_resolution(change: Transaction, replay: Replay, pick: Pick, tree: str, staged: str) -> None:
    """Remember the resolution. Commits that were made on the way become part of the patch, so say where they stay."""
    ref = remember(change.store, replay, pick, tree, staged)
    commits = change.store.chain(replay.head, change.survey.head)
    if commits:
        subjects = listing(f"  {commit.id[:10]} {commit.subject}" for commit in commits)
        change.reporter.warn(
            f"these commits are folded into the resolved patch. Their messages are kept in {ref}:\n{subjects}"
        )


def abort(project: Project, reporter: Reporter) -> SeriesReport:
    """Put the work tree back, and save any resolutions. The pin and the patch files have not changed yet."""
    with transaction(project, reporter) as change:
        if change.finished == "rebase --abort":
            take_back_half(change)
            return SeriesReport(None, change.project.config.upstream)
        replay = _waiting(change)
        assert replay.stopped_at
        with suppress(ConflictError):  # it is not resolved
            tree = resolved_tree(change.worktree, change.survey, change.store, replay, replay.stopped_at)
            if tree != change.store.tree_of(replay.marked):
                remember(change.store, replay, replay.stopped_at, tree, _staged(change, change.survey.head))
        known = [replay.start.files]
        if any(pick.outcome == PickOutcome.RESOLVED for pick in replay.picks):
            known.append(change.store.commit(change.store.tree_of(replay.marked), "", "A conflict\n"))
        else:
            known.append(replay.marked)
        change.commit(Step("rebase --abort", None, replay.start, known=known, is_undoable=False), force=True)
        if replay.purpose is Purpose.RESOLVE:  # which had taken the markers out of the patch files
            undo_last(change)
        return SeriesReport(replay.purpose, change.project.config.upstream)


def _has_just_ended(change: Transaction) -> bool:
    """Whether this command had been cut off, and finishing it has left no conflict."""
    return bool(change.finished) and not change.worktree.conflict_path.exists()


def _waiting(change: Transaction) -> Replay:
    replay = change.has_worktree and read_conflict(change.worktree)
    if not replay:
        editing = change.record and change.record.editing
        if editing:
            hint = f"`patchq export` ends the edit of {editing}."
        else:
            hint = "`patchq status` shows where things stand."
        raise UsageError("no conflict is waiting", hint=hint)
    return replay


def _unchanged_files(change: Transaction, replay: Replay) -> list[PatchFile]:
    files = read_series(change.project)
    if not replay.series.is_of(change.project, files):
        raise WouldLoseWorkError(
            f"{replay.series.what_has_changed(change.project)} since `patchq {replay.command}` began",
            hint="Put that back, or run `patchq rebase --abort` and begin again.",
        )
    return files
