"""What upstream's history says about the patches of a rebase. Without it, a rebase goes by the trees alone."""

from dataclasses import replace

from patchq.config import Project
from patchq.git import GitError
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile
from patchq.series.metadata import settings_by_file
from patchq.stack.replay.backports import Backport, named_commits, revert_line
from patchq.stack.replay.culprits import culprits
from patchq.stack.replay.model import ConflictKind, Pick, PickOutcome, UpstreamCommit
from patchq.stack.store.merge import Merged
from patchq.stack.store.objects import Store
from patchq.treepath import show
from patchq.upstream.history import UpstreamHistory
from patchq.upstream.source import SourceError


class Hindsight:
    """From the project's pin to the commit `new`. Nothing is fetched until a conflict or a backport needs it."""

    def __init__(self, project: Project, store: Store, files: list[PatchFile], new: str, reporter: Reporter) -> None:
        self._project = project
        self._store = store
        self._files = files
        self._reporter = reporter
        self._old = project.config.upstream.commit
        self._new = new
        self._history: UpstreamHistory | None = None
        self._is_available = bool(project.config.upstream.git and new and new != self._old)

    def review(self, pick: Pick, later: list[Pick], merged: Merged) -> Pick:
        """Return a pick that was just merged as it stands in the light of the history."""
        if not self._is_available:
            return pick
        try:
            backport = self._backport(pick)
            if backport:
                return self._as_backport(pick, backport, later)
            if pick.outcome == PickOutcome.CONFLICT and self._old:
                found = culprits(self._store, self._fetched(), (self._old, self._new), pick, merged)
                return replace(pick, commits=self._described(found))
        except (SourceError, GitError) as error:
            self._is_available = False
            said = getattr(error, "detail", "") or error
            self._reporter.warn(f"upstream's history cannot be read, so no commit or backport is looked up: {said}")
        return pick

    def _backport(self, pick: Pick) -> Backport | None:
        """Return the pick as a backport, if it is nothing but that, of a commit that the new pin brings."""
        commit = self._store.read_commit(pick.old)
        status = settings_by_file(self._files, self._project.config.patches)[pick.file].status
        message = commit.message
        if status:
            message = f"Upstream-Status: {status}"
        for name in named_commits(message):
            history = self._fetched()
            original = history.commit_named(name)
            if not original or not history.has_ancestor(self._new, original):
                continue
            if self._old and history.has_ancestor(self._old, original):  # so the series carries it on purpose
                continue
            backport = Backport(self._store, history, commit, original)
            if not backport.has_changes_of_its_own():
                return backport
            self._reporter.warn(f"the new pin has commit {original[:12]}, but {pick.file} has changes of its own too")
        return None

    def _as_backport(self, pick: Pick, backport: Backport, later: list[Pick]) -> Pick:
        reverts = backport.reverts(self._new)
        messages = "\n".join(self._store.read_commit(other.old).message for other in later)
        held = tuple(named_commits(messages))
        if revert_line(backport.original) in messages or all(revert.startswith(held) for revert in reverts):
            # A merge that would make the change again, with no revert or move to explain that, is left to a person.
            if reverts or backport.moved_from or pick.outcome == PickOutcome.CONFLICT:
                return Pick(pick.old, pick.file, pick.index, outcome=PickOutcome.UPSTREAM)
            kind = ConflictKind.LOOK_ALIKE
            reverts = [backport.original]
        else:
            kind = ConflictKind.REVERTED
        paths = [show(path) for path in self._store.changes(self._store.read_commit(pick.old))]
        kinds = dict.fromkeys([*paths, *pick.conflicts], kind)
        found = self._described(reverts)
        return replace(pick, outcome=PickOutcome.CONFLICT, conflicts=list(kinds), kinds=kinds, commits=found, places=[])

    def _described(self, commits: list[str]) -> list[UpstreamCommit]:
        return [UpstreamCommit(commit, self._fetched().subject_of(commit)) for commit in commits]

    def _fetched(self) -> UpstreamHistory:
        if self._history is None:
            self._history = UpstreamHistory(self._project, self._reporter)
            self._history.fetch(*filter(None, (self._new, self._old)))
        return self._history
