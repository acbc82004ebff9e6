"""Add commits of upstream to the end of the series."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from patchq.config import Project
from patchq.errors import PatchqError, UsageError
from patchq.files import locked
from patchq.git import Git
from patchq.reporter import Reporter
from patchq.series.folder import read_series
from patchq.series.metadata import with_trailer
from patchq.stack.operations.finish_replay import conclude
from patchq.stack.operations.series_report import SeriesReport
from patchq.stack.replay.conflict import refuse_conflict
from patchq.stack.replay.model import Pick, Purpose, Replay
from patchq.stack.replay.replay import advance, picks_of
from patchq.stack.store.apply_series import base_commit
from patchq.stack.store.objects import Store
from patchq.stack.transaction.transaction import transaction
from patchq.upstream.remote import fetch_history, fetch_with_parent, find_commit, locate
from patchq.upstream.resolve import reading
from patchq.upstream.transfer import copy_tree

_PULL = re.compile(r"(refs/)?(pull|merge-requests)/\d+/head")


def pick(project: Project, revision: str, reporter: Reporter) -> SeriesReport:
    command = f"pick {revision}"
    with transaction(project, reporter) as change:
        store, upstream = change.store, change.project.config.upstream
        if change.finished == command:
            return SeriesReport(Purpose.PICK, upstream)
        refuse_conflict(change.worktree)
        files = read_series(change.project)
        series = change.compute(files)
        change.refuse_losses(series.head)
        with _fetched(change.project, revision, reporter) as (git, commits, status):
            new = [Pick(_copied(git, commit, status or f"Backport [{commit}]", store)) for commit in commits]
        base = base_commit(store, series.base_tree)
        picks = picks_of(store, series) + new
        replay = advance(
            store,
            Replay(Purpose.PICK, upstream, series, change.position(series), base, base, picks, arguments=[revision]),
            files,
        )
        empty = [] if replay.stopped_at else [pick for pick in replay.picks if not pick.file and not pick.new]
        if len(empty) == len(new):
            hint = "Nothing has changed."
            raise PatchqError(f"`{revision}` changes nothing in the patched tree, which has it already", hint=hint)
        for left_out in empty:
            reporter.warn(f"`{store.read_commit(left_out.old).subject}` changes nothing here, and is left out")
        return conclude(change, replay, files, [series.head])


@contextmanager
def _fetched(project: Project, revision: str, reporter: Reporter) -> Iterator[tuple[Git, list[str], str]]:
    """Yield a repository, the commits in their order, and their Upstream-Status if they are not merged."""
    if not (location := locate(project.root, project.config.upstream.git)):
        raise UsageError("the pin has no `git` to fetch a commit from", hint="Add `git` to [upstream] in patchq.toml.")
    first, dots, last = revision.partition("..")
    if dots and (not first or not last or last.startswith(".")):
        raise UsageError(f"`{revision}` is not a range of the form FROM..TO")
    needs_history = bool(dots or _PULL.fullmatch(revision))
    git, status = Git(project.scratch() / ("history.git" if needs_history else "picked.git")), ""
    with locked(project.scratch() / "history.lock", str(git.git_dir), reporter):
        with reading(f"git {location}"):
            git.init()
            tip = find_commit(location, last or revision, reporter)
            if needs_history:
                start = find_commit(location, first if dots else "HEAD", reporter)
                for commit in (start, tip):
                    fetch_history(location, commit, git, reporter)
            else:
                fetch_with_parent(location, tip, git, reporter)
        commits = [tip]
        if needs_history:
            if not dots and not git.line("rev-list", f"{start}..{tip}"):  # a merge has taken the pull request in
                start = _before_merge(git, tip, start)
            elif not dots:
                status = f"Submitted [{revision}]"
            if not start:
                hint = "Give its commits as a range, FROM..TO."
                raise UsageError(f"upstream's branch has `{revision}` with no merge that shows its start", hint=hint)
            commits = git.line("rev-list", "--reverse", "--topo-order", "--no-merges", f"{start}..{tip}").split()
        if not commits:
            raise UsageError(f"`{revision}` holds no commit")
        yield git, commits, status


def _before_merge(git: Git, tip: str, branch: str) -> str:
    """Return the commit of the branch into which `tip` was merged, or "" if it came with no merge."""
    descendants = set(git.line("rev-list", "--ancestry-path", f"{tip}..{branch}").split())
    rows = git.line("rev-list", "--first-parent", "--parents", "--reverse", f"{tip}..{branch}").splitlines()
    parents = next((row.split()[1:] for row in rows if row.split()[0] in descendants), [])
    return parents[0] if len(parents) > 1 and parents[0] != tip else ""


def _copied(source: Git, commit: str, status: str, store: Store) -> str:
    """Return the same change as a commit of the store, with its Upstream-Status."""
    theirs = Store(source.git_dir)
    original = theirs.read_commit(commit)
    if not original.parent:
        raise UsageError(f"commit {commit[:12]} has no parent, so it is no change to anything")
    before = theirs.tree_of(original.parent)
    for tree in (before, original.tree):
        copy_tree(source, tree, Git(store.git_dir))
    message = with_trailer(original.message, "Upstream-Status", status)
    return store.commit(original.tree, store.commit(before, "", "Before\n"), message, original.author)
