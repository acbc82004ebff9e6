"""Take each hunk of a patch out in turn, and see whether its tests notice.

The controls are a proof's: what fails without the hunk must fail again, and then pass once it is back.
"""

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from patchq.build.incremental import SOURCES
from patchq.config import Project
from patchq.errors import PatchError
from patchq.gate.inert import is_same_code
from patchq.gate.lint import Linted
from patchq.gate.proofs import Proof, ProofResult, Role, Trial, counted_failures
from patchq.lab.bench import Bench
from patchq.lab.cache import Run
from patchq.lab.inputs import matcher
from patchq.lab.leave_out import Reducer
from patchq.lab.outcome import Verdict, combine
from patchq.lab.rooms import Variant
from patchq.lab.trees import Trees, carry
from patchq.series.declarations import read_excuse
from patchq.series.metadata import Metadata
from patchq.series.model import SYMLINK
from patchq.series.pieces import Piece, pieces_of
from patchq.stack.store.apply_series import patched
from patchq.stack.store.layers import Layer
from patchq.stack.store.objects import Store
from patchq.treepath import show


class HunkVerdict(StrEnum):
    """What the tests show of a hunk. The best comes first, and counts where targets differ."""

    TESTED = "tested"
    NEEDED = "needed to build"
    INERT = "inert"
    EXCUSED = "excused"
    UNTESTED = "untested"


@dataclass
class HunkResult:
    line: int  # in the patch file
    path: str
    verdict: HunkVerdict = HunkVerdict.UNTESTED
    reason: str = ""
    without: Variant | None = None  # None where no trial is needed, or none is possible
    put_back: Variant | None = None  # the same series with the hunk
    trials: list[Trial] = field(default_factory=list)


def plan_hunks(trees: Trees, reducer: Reducer, patch: Metadata, keep: Callable[[str], bool]) -> list[HunkResult]:
    layer = trees.layers[trees.index(patch.file)]
    parsed, excuses = layer.patch, list(filter(None, map(read_excuse, patch.untested_hunks)))
    results = []
    for piece in pieces_of(parsed):
        results.append(result := HunkResult(piece.line, show(piece.change.path)))
        before, after = [layer.before, *layer.steps][piece.commit : piece.commit + 2]
        try:
            lacking = patched(trees.store, before, patch.file, piece.taken_from(parsed.commits[piece.commit]))[0]
        except PatchError:
            lacking = None
        excuse = next((excuse for excuse in excuses if excuse.covers(piece.change, piece.hunk)), None)
        if lacking and _is_inert(trees.store, after, lacking):
            result.verdict, result.reason = HunkVerdict.INERT, "it changes only comments or layout"
        elif excuse or keep(os.fsdecode(piece.change.path)):
            result.verdict, result.reason = HunkVerdict.EXCUSED, excuse.reason if excuse else "it is in `test.keep`"
        elif lacking := lacking and _with_later_commits(trees.store, layer, piece, lacking):
            _add_variants(result, trees, reducer, layer, lacking)
        else:
            result.reason = "it cannot be taken out alone, as the same patch changes its lines again"
    return results


def _is_inert(store: Store, tree: str, lacking: str) -> bool:
    for path in store.differences(tree, lacking):
        having, other = store.leaf(tree, path), store.leaf(lacking, path)
        if not (having and other) or having[0] != other[0] or having[0] == SYMLINK:
            return False
        if not is_same_code(os.fsdecode(path), store.data(having[1]), store.data(other[1])):
            return False
    return True


def _with_later_commits(store: Store, layer: Layer, piece: Piece, lacking: str) -> str | None:
    """Return the tree with the patch's commits after the piece's, or None on a conflict."""
    tree: str | None = lacking
    for before, after in itertools.pairwise(layer.steps[piece.commit :]):
        tree = tree and carry(store, before, after, tree)
    return tree


def _add_variants(result: HunkResult, trees: Trees, reducer: Reducer, layer: Layer, lacking: str) -> None:
    reduced = reducer.vary(layer.file.file, lacking)
    if reduced.without == reduced.put_back:
        result.reason = "taking it out changes nothing, as a later patch undoes or repeats it"
        return
    files = [other.file for other in trees.layers if other.file.file not in reduced.dependents]
    others = f" and {', '.join(reduced.dependents)}" if reduced.dependents else ""
    # Without a hunk of a header, the patch's own sources are the likeliest not to compile.
    sources = tuple(path for path in trees.store.differences(layer.before, layer.after) if path.endswith(SOURCES))
    is_source = all(path.endswith(SOURCES) for path in trees.store.differences(layer.after, lacking))
    label = f"without its hunk at line {result.line}{others}"
    result.without = Variant(reduced.without, files, label, suspects=() if is_source else sources)
    label = f"without {', '.join(reduced.dependents)}" if reduced.dependents else "with the whole series, again"
    result.put_back = Variant(reduced.put_back, files, label)


_FIRST, _AGAIN = "without a hunk", "without a hunk, again"


@dataclass(frozen=True)
class _Experiment:
    patch: Metadata
    whole: Run
    hunk: HunkResult
    without: Variant
    put_back: Variant

    @property
    def runs(self) -> list[Run]:
        return [trial.run for trial in self.hunk.trials if trial.run]


def try_hunks(
    project: Project, linted: Linted, bench: Bench, results: dict[str, ProofResult]
) -> dict[str, list[HunkResult]]:
    """Return the hunks of each patch that is proven, or is a feature whose tests pass."""
    keep = matcher(project.config.test.keep)
    reducer = Reducer(linted.trees, {file: linted.depends(file) for file in linted.metadata}, keep)
    hunks, experiments = {}, []
    for file, result in results.items():
        if result.verdict in (Proof.PROVEN, Proof.FEATURE):
            hunks[file] = plan_hunks(linted.trees, reducer, linted.metadata[file], keep)
            experiments += _experiments(linted.metadata[file], result, hunks[file])

    experiments.sort(key=lambda experiment: bench.rooms.rank(experiment.without))
    bench.rooms.expect(e.without for e in experiments if not bench.recall(e.without, e.patch, _FIRST))
    for experiment in experiments:
        _run_without(bench, experiment)

    groups: dict[tuple[str, str], list[_Experiment]] = {}
    for experiment in experiments:
        if len(experiment.runs) > 1:
            groups.setdefault((experiment.put_back.tree, experiment.patch.file), []).append(experiment)
    for _, group in sorted(groups.items()):
        _run_with_hunks_back(bench, group)
    for experiment in experiments:
        _conclude(bench, experiment)
    return hunks


def _experiments(patch: Metadata, proof: ProofResult, hunks: list[HunkResult]) -> list[_Experiment]:
    """Return what must be run. The proof has tried a hunk that is the whole patch already."""
    whole = proof.runs(Role.WITH)[0]
    tried = {trial.variant.tree for trial in proof.trials if trial.role is Role.WITHOUT}
    # One failure is enough, unless it is of a case that the whole series skips.
    enough = 1 + sum(len(outcome.skipped) for outcome in whole.outcomes)
    experiments = []
    for hunk in hunks:
        if hunk.without and hunk.without.tree in tried:
            hunk.verdict, hunk.reason = HunkVerdict.TESTED, "the patch's proof is of this hunk alone"
        elif hunk.without and hunk.put_back:
            without = replace(hunk.without, max_failures=enough)
            experiments.append(_Experiment(patch, whole, hunk, without, hunk.put_back))
    return experiments


def _run_without(bench: Bench, experiment: _Experiment) -> None:
    """Run the tests without the hunk, and once more if anything failed."""
    patch, variant, whole = experiment.patch, experiment.without, experiment.whole
    first = bench.recall(variant, patch, _FIRST) or bench.run(variant, patch, _FIRST, whole)
    experiment.hunk.trials.append(Trial(Role.WITHOUT, variant, first))
    if combine(first.outcomes).verdict is Verdict.FAILED:
        again = bench.recall(variant, patch, _AGAIN) if first.cached else None
        if not (again or first.is_built or first.cached):
            bench.rooms.best_for(variant).forget_failure()
        variant = replace(variant, label=f"{variant.label}, again")
        experiment.hunk.trials.append(Trial(Role.REPEAT, variant, again or bench.run(variant, patch, _AGAIN, whole)))


def _run_with_hunks_back(bench: Bench, group: list[_Experiment]) -> None:
    """Run one patch's tests on one tree where they should pass. That vouches only for the failures before it."""
    patch, variant = group[0].patch, group[0].put_back
    occasion = "after hunks " + " ".join(experiment.without.tree for experiment in group)
    may_recall = all(run.cached for experiment in group for run in experiment.runs)
    recalled = bench.recall(variant, patch, occasion) if may_recall else None
    run = recalled or bench.run_control(variant, patch, occasion, group[0].whole)
    for experiment in group:
        experiment.hunk.trials.append(Trial(Role.WITH_AGAIN, variant, run))


def _conclude(bench: Bench, experiment: _Experiment) -> None:
    """Give the hunk its verdict, and cache its runs unless they disagree."""
    hunk, whole = experiment.hunk, experiment.whole
    first, *controls = experiment.runs
    said = combine(first.failures or first.outcomes).reason
    if not controls:
        hunk.reason = "the tests pass without it" if first.passed else f"without it, {said}"
        bench.keep([first] if first.passed else [])
        return
    again, back = controls
    failures = [counted_failures(run, whole) for run in (first, again)]
    stages = {_stage_reached(run) for run in (first, again)}
    if not back.passed:
        hunk.reason = f"patchq cannot tell, as the tests do not pass {experiment.put_back.label}"
    elif failures[0] & failures[1]:
        hunk.verdict, hunk.reason = HunkVerdict.TESTED, f"without it: {said}"
    elif stages == {"build"}:
        hunk.verdict, hunk.reason = HunkVerdict.NEEDED, "without it the build fails"
    elif stages == {"start"}:
        hunk.verdict, hunk.reason = HunkVerdict.NEEDED, f"without it the tests cannot start: {said}"
    elif first.failures and not failures[0]:
        hunk.reason = "the only cases that fail without it do not run on the whole series"
    else:
        hunk.reason = f"patchq cannot tell, as a failure without it did not repeat: {said}"
    if hunk.verdict is HunkVerdict.UNTESTED:
        bench.distrust([first, again])
    else:
        bench.keep(experiment.runs)


def _stage_reached(run: Run) -> str:
    """Return where a run stopped: at the "build", at the tests' "start", or at their "end"."""
    if not run.is_built:
        return "build"
    return "start" if combine(run.outcomes).verdict is Verdict.FAILED and not run.failures else "end"
