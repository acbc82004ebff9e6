"""Add commits of upstream to the end of the series."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from patchq.config import Project
from patchq.errors import PatchqError, UsageError
from patchq.files import locked
from patchq.git import Git
from patchq.reporter import Reporter
from patchq.series.folder import read_series
from patchq.series.metadata import has_own_trailers, with_trailer
from patchq.series.model import SUBMODULE
from patchq.stack.operations.finish_replay import conclude
from patchq.stack.operations.series_report import SeriesReport
from patchq.stack.replay.conflict import refuse_conflict
from patchq.stack.replay.model import Pick, Purpose, Replay
from patchq.stack.replay.replay import advance, picks_of
from patchq.stack.store.apply_series import base_commit
from patchq.stack.store.base_tree import with_submodules
from patchq.stack.store.merge import merge
from patchq.stack.store.objects import Store
from patchq.stack.transaction.transaction import Transaction, transaction
from patchq.treepath import show
from patchq.upstream.remote import fetch_history, fetch_with_parent, find_commit, locate
from patchq.upstream.resolve import reading
from patchq.upstream.transfer import copy_tree

_PULL = re.compile(r"(refs/)?(pull|merge-requests)/\d+/head")


@dataclass(frozen=True)
class _Fetched:
    git: Git
    commits: list[str]  # in their order
    is_range: bool  # then a merge stands for its own changes, and not for all that it brings in
    status: str = ""  # their Upstream-Status, if upstream has not merged them


def pick(project: Project, revisions: list[str], tests: list[str], reporter: Reporter) -> SeriesReport:
    """Pick the commits that the revisions name, in that order. Each new patch names `tests` in its trailers."""
    if not all(test.strip() and test.isprintable() for test in tests):
        raise UsageError("`--test` takes one line of text", hint="Repeat the option for each test.")
    with transaction(project, reporter) as change:
        store = change.store
        upstream = change.project.config.upstream
        if change.finished == " ".join([Purpose.PICK, *revisions]):
            return SeriesReport(Purpose.PICK, upstream)
        refuse_conflict(change.worktree)
        files = read_series(change.project)
        series = change.compute(files)
        change.refuse_losses(series.head)
        new: dict[str, Pick] = {}
        for revision in revisions:
            with _fetched(change.project, revision, reporter) as fetched:
                for commit in fetched.commits:
                    if commit in new:
                        continue
                    copy = _copied(change, fetched, commit, tests)
                    if copy:
                        new[commit] = Pick(copy, origin=commit)
        base = base_commit(store, series.base_tree)
        picks = [*picks_of(store, series), *new.values()]
        replay = Replay(Purpose.PICK, upstream, series, change.position(series), base, base, picks, arguments=revisions)
        replay = advance(store, replay, files)
        if not replay.stopped_at and not any(pick.new for pick in replay.picks if pick.origin):
            message = f"`{' '.join(revisions)}` changes nothing in the patched tree, which has it already"
            raise PatchqError(message, hint="Nothing has changed.")
        return conclude(change, replay, files, [series.head])


@contextmanager
def _fetched(project: Project, revision: str, reporter: Reporter) -> Iterator[_Fetched]:
    location = locate(project.root, project.config.upstream.git)
    if not location:
        raise UsageError("the pin has no `git` to fetch a commit from", hint="Add `git` to [upstream] in patchq.toml.")
    first, dots, last = revision.partition("..")
    if dots and (not first or not last or last.startswith(".")):
        raise UsageError(f"`{revision}` is not a range of the form FROM..TO")
    is_range = bool(dots or _PULL.fullmatch(revision))
    git = Git(project.scratch() / ("history.git" if is_range else "picked.git"))
    with locked(project.scratch() / "history.lock", str(git.git_dir), reporter):
        with reading(f"git {location}"):
            git.init()
            tip = find_commit(location, last or revision, reporter)
            if is_range:
                start = find_commit(location, first if dots else "HEAD", reporter)
                for commit in (start, tip):
                    fetch_history(location, commit, git, reporter)
            else:
                fetch_with_parent(location, tip, git, reporter)
        if not is_range:
            yield _Fetched(git, [git.line("rev-parse", f"{tip}^{{commit}}")], is_range)  # the id may be a tag's
            return
        status = ""
        if not dots and not git.line("rev-list", f"{start}..{tip}"):  # a merge has taken the pull request in
            start = _before_merge(git, tip, start)
        elif not dots:
            status = f"Submitted [{revision}]"
        if not start:
            hint = "Give its commits as a range, FROM..TO."
            raise UsageError(f"upstream's branch has `{revision}` with no merge that shows its start", hint=hint)
        commits = git.line("rev-list", "--reverse", "--topo-order", f"{start}..{tip}").split()
        if not commits:
            raise UsageError(f"`{revision}` holds no commit")
        yield _Fetched(git, commits, is_range, status)


def _before_merge(git: Git, tip: str, branch: str) -> str:
    """Return the commit of the branch into which `tip` was merged, or "" if it came with no merge."""
    descendants = set(git.line("rev-list", "--ancestry-path", f"{tip}..{branch}").split())
    rows = git.line("rev-list", "--first-parent", "--parents", "--reverse", f"{tip}..{branch}").splitlines()
    parents = next((row.split()[1:] for row in rows if row.split()[0] in descendants), [])
    if len(parents) > 1 and parents[0] != tip:
        return parents[0]
    return ""


def _copied(change: Transaction, fetched: _Fetched, commit: str, tests: list[str]) -> str:
    """Return the same change as a commit of the store, with its trailers. A merge with none of its own gives ""."""
    source = Store(fetched.git.git_dir)
    original = source.read_commit(commit)
    if not original.parent:
        raise UsageError(f"commit {commit[:12]} has no parent, so it is no change to anything")
    before = source.tree_of(original.parent)
    parents = fetched.git.line("rev-parse", f"{commit}^@").split()
    if fetched.is_range and len(parents) > 1:
        before = _plain_merge(source, fetched, parents)
        if before == original.tree:
            return ""
    store = change.store
    for tree in (before, original.tree):
        copy_tree(fetched.git, tree, Git(store.git_dir))
    before, after = _with_moved_submodules(change, commit, before, original.tree)

    message = original.message
    if has_own_trailers(message):  # a paragraph of prose ends the trailers, so that upstream's are not taken for ours
        message = f"{message.rstrip()}\n\n(cherry picked from commit {commit})\n"
    for test in tests:
        message = with_trailer(message, "Test", test)
    message = with_trailer(message, "Upstream-Status", fetched.status or f"Backport [{commit}]")
    return store.commit(after, store.commit(before, "", "Before\n"), message, original.author)


def _plain_merge(source: Store, fetched: _Fetched, parents: list[str]) -> str:
    """Return the tree that merging these commits gives with no work by hand. A conflict goes the picked side's way."""
    merged, *others = sorted(parents, key=lambda parent: parent in fetched.commits)
    tree = source.tree_of(merged)
    for other in others:
        base = fetched.git.run("merge-base", merged, other, success=(0, 1)).decode().strip()
        base_tree = source.tree_of(base) or source.edit("", {})
        tree = merge(source, base_tree, tree, source.tree_of(other), favour_theirs=True).tree
    return tree


def _with_moved_submodules(change: Transaction, commit: str, before: str, after: str) -> tuple[str, str]:
    """Return the two trees with the files of each submodule that differs between them, in place of its commits."""
    store = change.store

    def links() -> list[bytes]:
        paths = store.differences(before, after)
        return [p for p in paths if any((store.leaf(tree, p) or (0,))[0] == SUBMODULE for tree in (before, after))]

    moved = links()
    if not moved:
        return before, after

    def is_moved(path: bytes) -> bool:
        return any(path == link or path.startswith(link + b"/") for link in moved)

    before = with_submodules(change.project, store, before, change.reporter, is_moved)
    after = with_submodules(change.project, store, after, change.reporter, is_moved)
    left_out = links()
    for path in left_out:
        change.reporter.warn(f"commit {commit[:12]} also moves the submodule {show(path)}, which the tree leaves out")
    return before, store.edit(after, {path: store.leaf(before, path) for path in left_out})
