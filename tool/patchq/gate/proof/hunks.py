"""Take each hunk of a patch out in turn, and see whether its tests notice.

The controls are a proof's: what fails without the hunk must fail again, and then pass once it is back.
"""

from dataclasses import dataclass, replace

from patchq.config import Project
from patchq.gate.lint import Linted
from patchq.gate.outcome import Verdict, combine
from patchq.gate.patterns import matcher
from patchq.gate.proof.bench import Bench
from patchq.gate.proof.cache import Run
from patchq.gate.proof.clean_room import Variant
from patchq.gate.proof.hunk_plan import HunkResult, HunkVerdict, plan_hunks
from patchq.gate.proof.leave_out import Reducer
from patchq.gate.proof.verdict import Proof, ProofResult, Role, Trial, counted_failures
from patchq.series.metadata import Metadata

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
