"""Find the first upstream commit to which the series does not apply."""

from dataclasses import dataclass

from patchq.config import Project
from patchq.errors import PatchError, UsageError
from patchq.files import locked
from patchq.git import Git, GitError
from patchq.reporter import Reporter
from patchq.series.folder import read_series
from patchq.stack.store.apply_series import commit_series
from patchq.stack.store.base_tree import with_overlays, with_submodules
from patchq.stack.store.objects import Store
from patchq.treepath import parents, show
from patchq.upstream.remote import fetch_history, find_commit, locate
from patchq.upstream.resolve import reading


@dataclass(frozen=True)
class Breakage:
    revision: str  # the commit that was asked for
    commits: int  # since the pin
    commit: str = ""  # empty if the series applies to `revision`
    subject: str = ""
    last_good: str = ""
    error: PatchError | None = None


def bisect_upstream(project: Project, revision: str, reporter: Reporter) -> Breakage:
    """Find upstream's first commit that the series does not apply to, by trying each that touches its files."""
    upstream, files = project.config.upstream, read_series(project)
    if not (upstream.git and upstream.commit):
        raise UsageError("the pin has no history to search", hint="Set `git` and `commit` under [upstream].")
    location, git = locate(project.root, upstream.git), Git(project.scratch() / "history.git")
    with locked(project.scratch() / "history.lock", str(git.git_dir), reporter), reading(f"git {location}"):
        git.init()
        fetch_history(location, end := find_commit(location, revision, reporter), git, reporter)
    commits = _line_of_descent(git, upstream.commit, end, revision)
    store = Store(git.git_dir)
    paths = {change.source for file in files for change in file.parse().changes}
    paths = paths.union(*(file.possible_paths for file in files))
    folders = {folder for path in paths for folder in parents(path)}

    def failure_at(commit: str) -> PatchError | None:
        tree = with_submodules(project, store, store.tree_of(commit), reporter, folders.__contains__)
        try:
            commit_series(store, "", with_overlays(project, store, tree), files)
        except PatchError as error:
            return error
        return None

    if error := failure_at(upstream.commit):
        raise error
    if not failure_at(end):
        return Breakage(end, len(commits), last_good=end)

    def state(commit: str) -> list[object]:
        """Return what a commit has at the series' paths, and at the folders above them."""
        tree = store.tree_of(commit)
        return [*(store.entry(tree, path) for path in paths), *(store.leaf(tree, folder) for folder in folders)]

    good, known = upstream.commit, state(upstream.commit)
    for done, commit in enumerate(commits):
        reporter.progress(done, len(commits), "commits")
        if known != (known := state(commit)) and (error := failure_at(commit)):
            subject = show(git.run("log", "-1", "--format=%s", commit)).strip()
            return Breakage(end, len(commits), commit, subject, good, error)
        good = commit
    raise AssertionError("the last commit was seen to fail")


def _line_of_descent(git: Git, pin: str, end: str, revision: str) -> list[str]:
    """List the commits after the pin, oldest first. A merge stands for its whole branch."""
    try:
        git.run("merge-base", "--is-ancestor", pin, end)
    except GitError:
        hint = "Give a later commit of the pin's branch. A shallow repository must reach back to the pin."
        raise UsageError(f"`{revision}` does not descend from the pin, {pin[:12]}", hint=hint) from None
    descendants = set(git.line("rev-list", "--ancestry-path", f"{pin}..{end}").split())
    return [c for c in git.line("rev-list", "--first-parent", "--reverse", f"{pin}..{end}").split() if c in descendants]
