"""Plan the experiments that take out each hunk of a patch, and name their results."""

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from patchq.build.incremental import SOURCES
from patchq.config import Project
from patchq.errors import PatchError
from patchq.gate.inert import Likeness, Macros, compare_trees
from patchq.gate.lint import Linted
from patchq.gate.proofs import Proof, ProofResult, enough_failures, open_reducer
from patchq.lab.bench import Bench
from patchq.lab.experiment import Effect, Experiment, Role, Trial, conduct
from patchq.lab.leave_out import Reduced, Reducer
from patchq.lab.outcome import FAILURES, STOPS, Cause, with_evidence
from patchq.lab.rooms import Variant
from patchq.lab.run import Subject
from patchq.lab.trees import Trees, carry
from patchq.series.declarations import read_excuse
from patchq.series.metadata import Metadata
from patchq.series.pieces import Piece, pieces_of
from patchq.stack.store.apply_series import patched
from patchq.stack.store.layers import Layer
from patchq.treepath import show


class HunkVerdict(StrEnum):
    """What the tests show of a hunk. The best comes first, and counts where targets differ."""

    TESTED = "tested"
    NEEDED = "needed to build"
    INERT = "inert"
    EXCUSED = "excused"
    UNTESTED = "untested"


@dataclass(frozen=True)
class HunkResult:
    line: int  # in the patch file
    path: str
    verdict: HunkVerdict
    cause: Cause
    reason: str
    trials: list[Trial] = field(default_factory=list)


def judge_hunk(effect: Effect, likeness: Likeness) -> tuple[HunkVerdict, Cause, str]:
    """Return a hunk's verdict, cause and reason. It is inert only if it looks so, and no test says otherwise."""
    if effect.cause in FAILURES:
        return HunkVerdict.TESTED, effect.cause, with_evidence(f"without it: {effect.reason}", effect.evidence)
    if effect.cause is Cause.NOT_BUILT:
        return HunkVerdict.NEEDED, effect.cause, "without it the build fails"
    if effect.cause in STOPS:
        return HunkVerdict.NEEDED, effect.cause, f"without it the tests cannot start: {effect.reason}"
    if effect.cause is Cause.EXCUSED:
        return HunkVerdict.EXCUSED, effect.cause, effect.reason
    if likeness is Likeness.SAME and effect.cause in (Cause.PASSED, Cause.NO_CHANGE, Cause.ENTANGLED):
        return HunkVerdict.INERT, Cause.SAME_CODE, "it changes only comments or layout"
    reasons = {
        Cause.PASSED: "the tests pass without it",
        Cause.SKIPPED: f"without it, {effect.reason}",
        Cause.UNCOUNTED: f"without it, {effect.reason}",
        Cause.UNRELIABLE: f"patchq cannot tell, as the tests are unreliable: {effect.reason}",
        Cause.NOT_RESTORED: "patchq cannot tell, as the tests need the later patches that depend on it",
    }
    reason = reasons.get(effect.cause, effect.reason)
    if likeness is Likeness.MOVES_LINES:
        reason += "; it changes only comments or layout, but moves code that uses its line number"
    return HunkVerdict.UNTESTED, effect.cause, reason


@dataclass
class _Hunk:
    piece: Piece
    likeness: Likeness = Likeness.DIFFERENT
    effect: Effect | None = None  # where it is known with no experiment
    experiment: Experiment | None = None

    def result(self) -> HunkResult:
        effect = self.experiment.effect if self.experiment else self.effect
        assert effect
        trials = self.experiment.trials if self.experiment else []
        return HunkResult(self.piece.line, show(self.piece.change.path), *judge_hunk(effect, self.likeness), trials)


def try_hunks(
    project: Project,
    linted: Linted,
    bench: Bench,
    results: dict[str, ProofResult],
    is_wanted: Callable[[Layer, Piece], bool] = lambda layer, piece: True,
) -> dict[str, list[HunkResult]]:
    """Return the hunks of each patch that is proven, or is a feature whose tests pass."""
    planner = _Planner(project, linted.trees, open_reducer(project, linted))
    hunks = {
        file: planner.plan(linted.metadata[file], result, is_wanted)
        for file, result in results.items()
        if result.verdict in (Proof.PROVEN, Proof.FEATURE)
    }
    conduct(bench, [hunk.experiment for own in hunks.values() for hunk in own if hunk.experiment])
    return {file: [hunk.result() for hunk in own] for file, own in hunks.items()}


class _Planner:
    def __init__(self, project: Project, trees: Trees, reducer: Reducer) -> None:
        self._project = project
        self._trees = trees
        self._reducer = reducer
        self._macros = Macros(trees)

    def plan(self, patch: Metadata, proof: ProofResult, is_wanted: Callable[[Layer, Piece], bool]) -> list[_Hunk]:
        layer = self._trees.layers[self._trees.index(patch.file)]
        pieces = [piece for piece in pieces_of(layer.patch) if is_wanted(layer, piece)]
        return [self._plan_hunk(patch, proof, layer, piece) for piece in pieces]

    def _plan_hunk(self, patch: Metadata, proof: ProofResult, layer: Layer, piece: Piece) -> _Hunk:
        for excuse in filter(None, map(read_excuse, patch.untested_hunks)):
            if excuse.covers(piece.change, piece.hunk):
                return _Hunk(piece, effect=Effect(Cause.EXCUSED, excuse.reason))
        if self._reducer.keeps(os.fsdecode(piece.change.path)):
            return _Hunk(piece, effect=Effect(Cause.EXCUSED, "it is in `test.keep`"))

        store = self._trees.store
        entangled = Effect(Cause.ENTANGLED, "it cannot be taken out alone, as the same patch changes its lines again")
        before, after = [layer.before, *layer.steps][piece.commit : piece.commit + 2]
        try:
            lacking = patched(store, before, patch.file, piece.taken_from(layer.patch.commits[piece.commit]))[0]
        except PatchError:
            return _Hunk(piece, effect=entangled)
        likeness = compare_trees(store, after, lacking, self._macros)
        for earlier, later in itertools.pairwise(layer.steps[piece.commit :]):
            carried = carry(store, earlier, later, lacking)
            if carried is None:
                return _Hunk(piece, likeness, entangled)
            lacking = carried

        reduced = self._reducer.vary(patch.file, lacking)
        if reduced.without == reduced.put_back:
            reason = "taking it out changes nothing, as a later patch undoes or repeats it"
            return _Hunk(piece, likeness, Effect(Cause.NO_CHANGE, reason))
        if any(trial.role is Role.WITHOUT and trial.variant.tree == reduced.without for trial in proof.trials):
            return _Hunk(piece, likeness, Effect(proof.cause, "the proof is of this hunk alone", proof.evidence))
        # Without a hunk of a header, the patch's own sources are the likeliest not to compile.
        suspects = [path for path in store.differences(layer.before, layer.after) if path.endswith(SOURCES)]
        if piece.change.path.endswith(SOURCES):
            suspects = []
        return _Hunk(piece, likeness, experiment=self._experiment(patch, proof.trials[0], piece, reduced, suspects))

    def _experiment(
        self, patch: Metadata, whole: Trial, piece: Piece, reduced: Reduced, suspects: list[bytes]
    ) -> Experiment:
        files = [file for file in whole.variant.patches if file.file not in reduced.dependents]
        label = f"without its hunk at line {piece.line}"
        back = f"{whole.variant.label}, again"
        if reduced.dependents:
            label += f" and {', '.join(reduced.dependents)}"
            back = f"without {', '.join(reduced.dependents)}"
        changed = Variant(reduced.without, files, label, enough_failures(whole.run), tuple(suspects))
        subject = Subject.of_patch(self._project, patch)
        experiment = Experiment(subject, whole, changed, Variant(reduced.put_back, files, back))
        if reduced.fallback:
            experiment.fallback = self._experiment(patch, whole, piece, reduced.fallback, suspects)
        return experiment
