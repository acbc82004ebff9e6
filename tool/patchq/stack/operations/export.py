"""Write the work tree's commits back as the series."""

from dataclasses import replace

from patchq.config import Project
from patchq.errors import ConflictError, PatchqError, WouldLoseWorkError, listing
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile, read_series
from patchq.stack.operations.finish_replay import conclude
from patchq.stack.operations.rebase import resume
from patchq.stack.operations.series_report import SeriesReport
from patchq.stack.replay.conflict import read_conflict, refuse_conflict
from patchq.stack.replay.match_commits import match
from patchq.stack.replay.model import Purpose, Replay
from patchq.stack.replay.replay import advance, picks_of
from patchq.stack.store.apply_series import base_commit
from patchq.stack.store.objects import StoredCommit
from patchq.stack.store.record import pin_of
from patchq.stack.transaction.transaction import Transaction, transaction
from patchq.stack.worktree.worktree import APPLIED
from patchq.stack.writeback.overlay_edits import with_overlay_edits_apart
from patchq.stack.writeback.series_plan import plan_series
from patchq.treepath import show


def export(project: Project, reporter: Reporter) -> SeriesReport:
    with transaction(project, reporter) as change:
        waiting = read_conflict(change.worktree)
        if waiting and waiting.purpose in (Purpose.EXPORT, Purpose.EDIT):
            return resume(change, waiting)
        files = read_series(change.project)
        replay = _begin(change, files)
        survey = change.worktree.survey(untracked=True) or change.survey
        left_out = list(survey.untracked)
        if replay.start.files == survey.head:  # otherwise an `edit` has taken them in
            left_out += survey.edited
        report = conclude(change, advance(change.store, replay, files), files, [replay.start.files])
        if left_out:
            reporter.warn("not committed, and so not exported:\n" + listing(f"  {show(path)}" for path in left_out))
        record = change.worktree.read_record()
        if replay.overlaid and record and record.pin != pin_of(change.project):
            reporter.warn("git changes the line ends of an overlay's new text, so `patchq apply` will give other ones")
        return report


def check_export(project: Project, reporter: Reporter) -> tuple[SeriesReport, list[str]]:
    """Return what `export` would change, and the other ways in which the work tree differs from the series."""
    with transaction(project, reporter) as change:
        files = read_series(change.project)
        try:
            replay = _begin(change, files)
        except WouldLoseWorkError as error:
            return SeriesReport(Purpose.EXPORT, change.project.config.upstream), [error.message]
        store = change.store
        others = [f"{show(path)} has uncommitted edits" for path in change.survey.edited]
        applied = {commit.id for commit in store.chain(replay.start.base, replay.start.applied)}
        others += [f"{patch.file} is not applied" for patch in replay.series.patches if patch.commit not in applied]
        replay = advance(store, replay, files)
        if replay.stopped_at:
            return SeriesReport(Purpose.EXPORT, replay.upstream), [
                *others,
                "the work tree's commits conflict with the series",
            ]
        changes = plan_series(change.project, change.store, replay, files).changes
        return SeriesReport(Purpose.EXPORT, replay.upstream, changes=changes), others


def _begin(change: Transaction, files: list[PatchFile]) -> Replay:
    """Start a replay of the work tree's commits, and then of the patches that `edit` or `apply --to` left out."""
    _check_worktree(change)
    store = change.store
    series = change.compute(files)
    start = change.position(otherwise=series)
    base = base_commit(store, series.base_tree)
    picks = picks_of(store, series)
    ends = [base, *(patch.commit for patch in series.patches)]
    if start.head == series.head:
        start = replace(start, applied=series.head)
    if start.applied not in ends:
        what = "the pin, an overlay or the patch files have changed"
        if change.record:
            what = change.record.what_has_changed(change.project)
        raise WouldLoseWorkError(
            f"{what} since the work tree was made",
            hint="Run `patchq apply`. If the work tree has work of yours, add `--force`, which saves it and prints\n"
            "the command that brings it back. Then commit it and run `patchq export`.",
        )
    applied = {patch.file for patch in series.patches[: ends.index(start.applied)]}
    commits = _commits(change, base)
    if change.survey.edited and commits and change.record and change.record.editing:
        tree = change.worktree.tree_on_disk(untracked=False)
        top = commits.pop()
        commits.append(store.read_commit(store.commit(tree, top.parent, top.message, top.author)))
        start = replace(start, files=store.commit(tree, start.head, "Edits\n"))
    for commit in commits:
        if commit.tree == store.tree_of(commit.parent) and commit.id not in {pick.old for pick in picks}:
            change.reporter.warn(f"`{commit.subject}` changes nothing, and is left out")
    own = match(store, commits, [pick for pick in picks if pick.file in applied])
    later = [pick for pick in picks if pick.file not in applied]
    replay = Replay(Purpose.EXPORT, change.project.config.upstream, series, start, base, base, own + later)
    if commits:
        last = commits[-1].tree
    else:
        last = series.base_tree
    return with_overlay_edits_apart(change.project, store, replay, last, change.reporter)


def _check_worktree(change: Transaction) -> None:
    refuse_conflict(change.worktree)
    survey = change.survey
    root = change.worktree.root
    if not (change.has_worktree and change.store.ref(APPLIED)):
        raise PatchqError(f"there is no work tree at {root} to export from", hint="Run `patchq apply`.")
    if survey.operation or survey.unmerged:
        raise ConflictError(
            f"a git operation is unfinished in {root}",
            hint=f"`{change.worktree.git_command('status')}` says how to finish it. Then run `patchq export`.",
        )
    if not survey.on_branch:
        raise PatchqError(
            f"{root} is not on the branch `patchq`",
            hint=f"Run `{change.worktree.git_command('switch', 'patchq')}`,\n"
            "or `switch -C patchq` to bring your commits along. Then run `patchq export`.",
        )


def _commits(change: Transaction, base: str) -> list[StoredCommit]:
    commits = change.store.chain(base, change.survey.head)
    if commits and commits[0].parent != base:
        raise PatchqError(
            "the work tree's commits do not start from the pin",
            hint=f"Put them on it with `{change.worktree.git_command('rebase', '-i', 'upstream')}`, then export again.",
        )
    hint = f"Run `{change.worktree.git_command('rebase', '-i', '--autosquash', 'upstream')}`, then `patchq export`."
    merge = change.worktree.git.line("rev-list", "--merges", "--max-count=1", "HEAD")
    if merge:
        raise PatchqError(f"commit {merge[:10]} is a merge, and a series is one line of commits", hint=hint)
    for commit in commits:
        if commit.subject.startswith(("squash! ", "amend! ")):
            raise PatchqError(f"`{commit.subject}` needs its message merged into another commit's", hint=hint)
    return commits
