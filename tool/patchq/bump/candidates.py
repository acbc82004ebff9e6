"""The series as it would be at each of upstream's commits, with its conflicts resolved on trial. Nothing is built."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace

from patchq.build.options import Options
from patchq.bump.line import Line
from patchq.bump.model import Attempt, Fault, FaultKind, Means, conflict_of
from patchq.bump.scope import Scope, examine
from patchq.config import FILE_NAME, Project, parse_project
from patchq.gate.lint import Linted, lint_patches
from patchq.gate.selection import Excuses
from patchq.lab.inputs import is_below, matcher
from patchq.lab.output import is_test_material
from patchq.lab.trees import carry, open_trees
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile
from patchq.series.metadata import named_path, read_metadata
from patchq.stack.replay.model import ConflictKind, Pick, PickOutcome, Purpose, Replay
from patchq.stack.replay.rebaser import Rebaser
from patchq.stack.store.apply_series import commit_series
from patchq.stack.store.objects import Store
from patchq.stack.store.record import pin_of
from patchq.stack.writeback.series_plan import plan_series

Resolver = Callable[[Store, Replay], Attempt]
# These are questions of whether the patch is still wanted, which no edit of the files answers.
_FOR_A_PERSON = {ConflictKind.LOOK_ALIKE, ConflictKind.REVERTED}


@dataclass(frozen=True)
class Candidate:
    """The project with its pin at one position."""

    position: int
    project: Project
    linted: Linted
    replay: Replay
    names: dict[str, str]  # of the patches that are left, by their old names
    attempts: list[Attempt]  # on which it rests


class Candidates:
    """With `resolves` it tries proposals, and then any `resolver`."""

    def __init__(
        self,
        project: Project,
        files: list[PatchFile],
        line: Line,
        options: Options,
        reporter: Reporter,
        *,
        resolves: bool = False,
        resolver: Resolver | None = None,
    ) -> None:
        self.project = project
        self.line = line
        self.patches = {patch.file: patch for patch in read_metadata(files, project.config.patches)}
        self.excuses = Excuses(project, options)
        self._files = files
        self._reporter = reporter
        self._resolves = resolves
        self._resolver = resolver
        trees = open_trees(project, [], reporter)
        self.store = trees.store
        series = commit_series(self.store, pin_of(project), trees.base, files)
        self._rebaser = Rebaser(project, self.store, files, series, reporter)
        self._made: dict[int, Candidate | Fault] = {}
        self._picks: dict[int, list[Pick]] = {}  # with each conflict gone the patch's way
        self._resolver_work: list[Attempt] = []
        self._refusals: list[tuple[range, Attempt]] = []

    def at(self, position: int) -> Candidate | Fault:
        if position not in self._made:
            self._made[position] = self._make(position)
        return self._made[position]

    def refuse(self, attempt: Attempt, objection: str, positions: range) -> None:
        """Take no such attempt at these positions."""
        self._refusals.append((positions, replace(attempt, objection=objection)))
        self._made = {position: made for position, made in self._made.items() if position not in positions}

    def scope_of(self, attempt: Attempt) -> Scope:
        settings = self.project.config.test
        tests = [named_path(test, settings.command) for patch in self.patches.values() for test in patch.tests]
        named = [path.removeprefix("./").rstrip("/") for path in tests if path]
        is_kept = matcher(settings.keep)

        def is_test(path: str) -> bool:
            return is_test_material(path) or is_kept(path) or is_below(path, named)

        return examine(self.store, attempt, is_test)

    def conflicts(self, position: int, file: str, *, despite_proposals: bool) -> bool:
        """Whether a patch conflicts there, whatever the others do. No resolver is asked."""
        picks = [
            pick for pick in self._picks_at(position) if pick.file == file and pick.outcome == PickOutcome.CONFLICT
        ]
        return any(despite_proposals or self._unresolvable(pick) or not _proposed_tree(pick) for pick in picks)

    def paths_of(self, file: str) -> set[str]:
        """Return the files that a patch changes at the pin."""
        commits = [self.store.read_commit(pick.old) for pick in self._picks_at(0) if pick.file == file]
        return {os.fsdecode(path) for commit in commits for path in self.store.changes(commit)}

    def dropped_too_soon(self, position: int) -> list[str]:
        """Return the patches that upstream has there, and has taken back by the end of the line."""
        needed = {
            pick.old
            for pick in self._picks_at(self.line.end)
            if pick.outcome in (PickOutcome.CLEAN, PickOutcome.MERGED) or ConflictKind.REVERTED in pick.kinds.values()
        }
        picks = self._picks_at(position)
        return [pick.file for pick in picks if pick.old in needed and pick.outcome == PickOutcome.UPSTREAM]

    def _picks_at(self, position: int) -> list[Pick]:
        if position not in self._picks:
            self._picks[position] = self._rebaser.onto(self.line.pin_at(position), past_conflicts=True).picks
        return self._picks[position]

    def _make(self, position: int) -> Candidate | Fault:
        replay = self._rebaser.onto(self.line.pin_at(position))
        taken = []
        while pick := replay.stopped_at:
            attempts = self._attempts(position, replay, pick)
            if not attempts or attempts[-1].objection:
                reasons = [f"{path}: {kind}" for path, kind in pick.kinds.items()]
                reasons += [f"the {attempt.means} is refused, as {attempt.objection}" for attempt in attempts]
                if self._resolver and not attempts:
                    reasons.append(f"the resolver is not asked, as {self._unresolvable(pick)}")
                return Fault(FaultKind.CONFLICT, "; ".join(reasons), pick.file, files=pick.conflicts, attempts=attempts)
            taken.append(attempts[-1])
            replay = self._rebaser.go_on(replay, attempts[-1].tree)

        replay = replace(replay, purpose=Purpose.BUMP, refreshed=[attempt.pick.file for attempt in taken])
        plan = plan_series(self.project, self.store, replay, self._files)
        settings = plan.contents.get((self.project.root / FILE_NAME).resolve())
        if settings:
            project = parse_project(self.project.root, settings.data)
        else:
            project = self.project
        linted = lint_patches(project, plan.files, self._reporter)
        for layer in linted.trees.layers:
            if layer.error:
                raise layer.error
        left = dict.fromkeys(pick.file for pick in replay.picks if pick.new)
        names = dict(zip(left, (file.file for file in plan.files), strict=True))
        return Candidate(position, project, linted, replay, names, taken)

    def _unresolvable(self, pick: Pick) -> str:
        """Say why no resolution could be taken, or return ""."""
        if not self._resolves or _FOR_A_PERSON.intersection(pick.kinds.values()):
            return "a person must decide"
        if self.excuses.of(self.patches[pick.file]):
            return "the patch has no test to run here, so nothing could vouch for it"
        return ""

    def _attempts(self, position: int, replay: Replay, pick: Pick) -> list[Attempt]:
        """Return the attempts at a conflict, up to the first that has no objection."""
        attempts = []
        tree = _proposed_tree(pick)
        if tree:
            proposal = Attempt(pick, Means.PROPOSAL, self.store.tree_of(replay.head), tree)
            attempts.append(self._judged(position, proposal))
        is_open = all(attempt.objection for attempt in attempts) and not self._unresolvable(pick)
        if self._resolver and is_open:
            attempts.append(self._judged(position, self._ask(self._resolver, replay, pick)))
        return attempts

    def _judged(self, position: int, attempt: Attempt) -> Attempt:
        refused = [other for positions, other in self._refusals if position in positions and other.key == attempt.key]
        if refused:
            return replace(attempt, objection=refused[0].objection)
        objection = attempt.objection or self._unresolvable(attempt.pick) or self.scope_of(attempt).objection
        return replace(attempt, objection=objection)

    def _ask(self, resolver: Resolver, replay: Replay, pick: Pick) -> Attempt:
        """Return the resolver's work. What it made of the same conflict at another commit serves again."""
        for earlier in self._resolver_work:
            if conflict_of(earlier.pick) == conflict_of(pick):
                tree = carry(self.store, earlier.pick.marked, earlier.tree, pick.marked)
                if tree:
                    return replace(earlier, pick=pick, below=self.store.tree_of(replay.head), tree=tree)
        self._resolver_work.append(resolver(self.store, replay))
        return self._resolver_work[-1]


def _proposed_tree(pick: Pick) -> str:
    if pick.proposal and pick.proposal.is_whole:
        return pick.proposal.tree
    return ""
