"""Find the upstream commit that breaks the series, and move nothing."""

from contextlib import closing
from dataclasses import dataclass

from patchq.build.options import Options
from patchq.bump.account import BlockerEntry, describe_blocker
from patchq.bump.benches import Benches
from patchq.bump.candidates import Candidate, Candidates
from patchq.bump.checker import Checker
from patchq.bump.line import Line, require_history
from patchq.bump.model import Fault
from patchq.bump.search import find_blocker
from patchq.config import Project
from patchq.errors import PatchError
from patchq.files import locked
from patchq.gate.selection import require_known_options, with_suite_if_needed
from patchq.git import Git
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile, read_series
from patchq.series.metadata import read_metadata
from patchq.stack.store.apply_series import commit_series
from patchq.stack.store.base_tree import with_overlays, with_submodules
from patchq.stack.store.objects import Store
from patchq.treepath import parents
from patchq.upstream.remote import fetch_history, find_commit, locate
from patchq.upstream.resolve import reading


@dataclass(frozen=True)
class Breakage:
    revision: str  # the commit that was asked for
    commits: int  # since the pin
    last_good: str
    commit: str = ""  # empty if nothing breaks the series, or no commit is to blame
    subject: str = ""
    error: PatchError | None = None  # if the series does not apply to `commit`
    blocker: BlockerEntry | None = None  # if it merges at `revision`, and the build or a test fails there


def bisect_upstream(project: Project, revision: str, options: Options, reporter: Reporter) -> Breakage:
    """Find upstream's first commit that the series does not apply to, or that breaks the build or a test."""
    files = read_series(project)
    require_history(project)
    require_known_options(project.config, options)
    options = with_suite_if_needed(read_metadata(files, project.config.patches), project.config, options)
    location = locate(project.root, project.config.upstream.git)
    git = Git(project.scratch() / "history.git")
    with locked(project.scratch() / "history.lock", str(git.git_dir), reporter), reading(f"git {location}"):
        git.init()
        end = find_commit(location, revision, reporter)
        fetch_history(location, end, git, reporter)
    line = Line(project, git, end, {}, reporter)
    misfit, error = _first_misfit(project, files, Store(git.git_dir), line, reporter)
    blocker = None
    candidates = Candidates(project, files, line, options, reporter)
    if not error or isinstance(candidates.at(line.end), Candidate):
        with closing(Benches(candidates, options, (), reporter)) as benches:
            checker = Checker(benches, reporter)
            found = checker.whole(line.end, with_suite=False)
            if isinstance(found, Fault):
                blocker = find_blocker(checker, found, line.end)

    entry = None
    if blocker:
        entry = describe_blocker(candidates, blocker)
    sides = []
    if error:
        sides = [(misfit, misfit - 1)]
    if blocker and blocker.bad:
        sides.append((blocker.bad, blocker.good))
    if not sides:
        return Breakage(end, line.end, "" if blocker else end, blocker=entry)
    bad, good = min(sides)
    first = line.describe(bad)
    error = error if bad == misfit else None
    return Breakage(end, line.end, line.commits[good], first.commit, first.subject, error, entry)


def _first_misfit(
    project: Project, files: list[PatchFile], store: Store, line: Line, reporter: Reporter
) -> tuple[int, PatchError | None]:
    """If the series does not apply at the line's end, try it at each commit that touches its files."""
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

    def state(commit: str) -> list[object]:
        """Return what a commit has at the series' paths, and at the folders above them."""
        tree = store.tree_of(commit)
        return [*(store.entry(tree, path) for path in paths), *(store.leaf(tree, folder) for folder in folders)]

    error = failure_at(line.commits[0])
    if error:
        raise error
    if not failure_at(line.commits[-1]):
        return 0, None
    known = state(line.commits[0])
    for position, commit in enumerate(line.commits):
        reporter.progress(position, line.end, "commits")
        present = state(commit)
        if present == known:
            continue
        error = failure_at(commit)
        if error:
            return position, error
        known = present
    raise AssertionError("the last commit was seen to fail")
