"""Plan the experiments that prove each patch, and name their results."""

import os
import shlex
from dataclasses import dataclass, field, replace
from enum import StrEnum

from patchq.config import Project
from patchq.gate.lint import Linted
from patchq.json_state import read_state, write_state
from patchq.lab.bench import Bench
from patchq.lab.cache import Run
from patchq.lab.experiment import Effect, Experiment, Role, Trial, conduct
from patchq.lab.inputs import matcher
from patchq.lab.leave_out import Reduced, Reducer
from patchq.lab.outcome import FAILURES, Cause, Evidence, Verdict, combine, with_evidence
from patchq.lab.output import is_test_material
from patchq.lab.rooms import Variant
from patchq.lab.run import Subject
from patchq.lab.trees import Trees, apply_mutants, copy_paths
from patchq.series.metadata import Metadata

_ADD_A_TEST = "Add a test that fails without it. If none can, say so with `Kind: feature` or `Test: none (REASON)`."
_CARRIES_ITS_TEST = (
    "If it carries its test or the test's data, list their paths in `test.keep`. "
    "If its tests need what it adds, say `Kind: feature`."
)
_MEND_THE_MUTANT = "A mutant must apply and build, and leave the tests able to start."


class Proof(StrEnum):
    """What a patch's tests prove. The worst comes first, and counts where its experiments differ."""

    FAILING = "failing"
    BROKEN = "broken"
    VACUOUS = "vacuous"
    NOT_RUN = "not run"
    PROVEN = "proven"
    FEATURE = "feature"
    WAIVED = "waived"


FAULTS = (Proof.FAILING, Proof.BROKEN, Proof.VACUOUS)


@dataclass
class ProofResult:
    verdict: Proof
    cause: Cause
    reason: str
    remedy: str = ""
    evidence: Evidence = Evidence.NONE
    trials: list[Trial] = field(default_factory=list)  # the first is with the whole series
    dependents: list[str] = field(default_factory=list)
    fixed_upstream: bool = False


def judge_whole(run: Run, file: str) -> ProofResult | None:
    """Return the patch's verdict, if the run on the whole series settles it."""
    outcome = combine(run.outcomes)
    if outcome.verdict is Verdict.PASSED:
        return None
    if outcome.verdict is Verdict.NOT_RUN:
        return ProofResult(Proof.NOT_RUN, outcome.cause, outcome.reason, evidence=outcome.evidence)
    remedy = ""
    if outcome.cause is Cause.NOT_FOUND:
        remedy = "Correct its `Test:` value."
    elif outcome.cause is not Cause.NOT_BUILT:
        remedy = f"`patchq bisect {shlex.quote(file)}` finds the patch that breaks its tests."
    return ProofResult(Proof.FAILING, outcome.cause, outcome.reason, remedy, outcome.evidence)


def judge_effect(effect: Effect, mutant: str = "") -> ProofResult:
    """Return what it makes of a patch that its absence, or the mutant of that name, has this effect."""
    if mutant:
        where = f"with the mutant {mutant}"
    else:
        where = "without it"

    def result(verdict: Proof, reason: str, remedy: str = "") -> ProofResult:
        return ProofResult(verdict, effect.cause, reason, remedy, effect.evidence)

    if effect.cause in FAILURES:
        return result(Proof.PROVEN, "" if mutant else f"{where}: {effect.reason}")
    if effect.cause in (Cause.PASSED, Cause.UNCOUNTED):
        if effect.cause is Cause.PASSED:
            reason = f"its tests pass {where}"
        else:
            reason = f"{where}, {effect.reason}"
        return result(Proof.VACUOUS, reason, "Add a test that catches that mutant." if mutant else _ADD_A_TEST)
    if effect.cause is Cause.SKIPPED:
        return result(Proof.NOT_RUN, f"{where}, {effect.reason}")
    if effect.cause is Cause.UNRELIABLE:
        remedy = "Make them give the same result on the same tree. If the machine was at fault, run the proof again."
        return result(Proof.BROKEN, f"its tests are unreliable: {effect.reason}", remedy)
    if effect.cause is Cause.NOT_RESTORED:
        reason = f"its tests need the patches that depend on it, or are unreliable: {effect.reason}"
        return result(Proof.BROKEN, reason, "Give it a test that needs no later patch, or join it with them.")
    if effect.cause is Cause.CARRIES_TEST:
        reason = f"{where}, {effect.reason}, so nothing else of it is shown to matter"
        return result(Proof.BROKEN, reason, _CARRIES_ITS_TEST)
    remedy = f"If a later patch needs this one, give that one a `Depends-On:` trailer. {_CARRIES_ITS_TEST}"
    if effect.evidence is Evidence.STATUS:
        remedy += " If the test did run, have the command write a report, or say when it finds no test."
    return result(Proof.BROKEN, f"{where}, {effect.reason}", _MEND_THE_MUTANT if mutant else remedy)


def judge_effects(whole: Evidence, effects: dict[str, Effect]) -> ProofResult:
    """Return the verdict of a patch whose tests pass. `effects` are of each mutant, and under "" of its absence."""
    if not effects:
        reason = with_evidence("its tests pass; it has no mutants to prove them by", whole)
        return ProofResult(Proof.FEATURE, Cause.NO_MUTANTS, reason, evidence=whole)
    judged = [judge_effect(effect, mutant) for mutant, effect in effects.items()]
    for result in judged:
        if result.cause is Cause.UNRELIABLE:  # then no other run can be trusted
            return result
    verdict = min((result.verdict for result in judged), key=list(Proof).index)
    worst = [result for result in judged if result.verdict is verdict]
    reasons = [result.reason for result in worst if result.reason]
    if verdict is not Proof.PROVEN:
        return replace(worst[0], reason="; ".join(reasons))
    mutants = len(effects.keys() - {""})
    if mutants:
        reasons.append(f"{mutants} of {mutants} mutants caught")
    evidence = min((whole, *(result.evidence for result in worst)), key=list(Evidence).index)
    return replace(worst[0], reason=with_evidence("; ".join(reasons), evidence), evidence=evidence)


@dataclass
class _Plan:
    experiments: dict[str, Experiment] = field(default_factory=dict)  # by the mutant, or ""
    dependents: list[str] = field(default_factory=list)
    adds_only_tests: bool = False
    settled: ProofResult | None = None  # the verdict, where no experiment could show anything


def open_reducer(project: Project, linted: Linted) -> Reducer:
    depends = {file: linted.depends(file) for file in linted.metadata}
    return Reducer(linted.trees, depends, matcher(project.config.test.keep))


def enough_failures(whole: Run) -> int:
    """Return after how many failures a run may stop. One is enough, unless its case is skipped otherwise."""
    return 1 + sum(len(outcome.skipped) for outcome in whole.outcomes)


def plan_absence(
    trees: Trees, subject: Subject, whole: Trial, file: str, reduced: Reduced, called: str = "it"
) -> Experiment:
    """Return the experiment that leaves out a patch. Its labels have `called` for the patch."""
    kept = [layer.file for layer in trees.layers if layer.file.file not in reduced.dependents]
    others = [other for other in kept if other.file != file]
    label = f"without {called}"
    back = f"{whole.variant.label}, again"
    if reduced.dependents:
        label += " and its dependents"
        back = "without its dependents"
    changed = Variant(reduced.without, others, label)
    experiment = Experiment(subject, whole, changed, Variant(reduced.put_back, kept, back))
    halfway = copy_paths(trees.store, reduced.without, reduced.put_back, _carried_files(trees, subject, reduced))
    if halfway not in (reduced.without, reduced.put_back):
        experiment.halfway = Variant(halfway, others, f"{label}, but with its new files and its tests")
    if reduced.fallback:
        experiment.fallback = plan_absence(trees, subject, whole, file, reduced.fallback, called)
    return experiment


def _added_files(trees: Trees, reduced: Reduced) -> list[bytes]:
    changed = trees.store.differences(reduced.without, reduced.put_back)
    return [path for path in changed if not trees.store.leaf(reduced.without, path)]


def _carried_files(trees: Trees, subject: Subject, reduced: Reduced) -> list[bytes]:
    """Return the files that a patch adds, and the tests that it changes: those named as tests, or by its `Test:`."""
    named = {os.path.normpath(test.partition("::")[0]) for test in subject.tests}
    changed = map(os.fsdecode, trees.store.differences(reduced.without, reduced.put_back))
    tests = [os.fsencode(path) for path in changed if path in named or is_test_material(path)]
    return [*_added_files(trees, reduced), *tests]


def _plan(project: Project, trees: Trees, reducer: Reducer, patch: Metadata, whole: Trial) -> _Plan:
    plan = _Plan()
    subject = Subject.of_patch(project, patch)
    if patch.kind != "feature":
        reduced = reducer.leave_out(patch.file)
        if reduced.without == reduced.put_back:
            reason = "leaving it out changes nothing: it is undone, or `test.keep` keeps all of it"
            return _Plan(settled=ProofResult(Proof.VACUOUS, Cause.NO_CHANGE, reason, _ADD_A_TEST))
        plan.experiments[""] = plan_absence(trees, subject, whole, patch.file, reduced)
        plan.dependents = reduced.dependents
        added = _added_files(trees, reduced)
        only_adds = len(added) == len(trees.store.differences(reduced.without, reduced.put_back))
        plan.adds_only_tests = only_adds and all(is_test_material(os.fsdecode(path)) for path in added)
    again = replace(whole.variant, label=f"{whole.variant.label}, again")
    for mutant in apply_mutants(project, trees, patch.mutants):
        if mutant.error:
            reason = f"its mutant is of no use: {mutant.error.message}"
            return _Plan(settled=ProofResult(Proof.BROKEN, Cause.BAD_MUTANT, reason, _MEND_THE_MUTANT))
        name = mutant.file.file
        files = [*whole.variant.patches, mutant.file]
        changed = Variant(mutant.after, files, f"with the mutant {name}", enough_failures(whole.run))
        plan.experiments[name] = Experiment(subject, whole, changed, again, Role.MUTANT)
    return plan


def _conclude(plan: _Plan, whole: Trial) -> ProofResult:
    effects = {name: experiment.effect for name, experiment in plan.experiments.items()}
    result = plan.settled or judge_effects(combine(whole.run.outcomes).evidence, effects)
    if result.verdict is Proof.PROVEN and plan.adds_only_tests:
        reason = "all that it adds is tests or their data"
        result = ProofResult(Proof.BROKEN, Cause.CARRIES_TEST, reason, _CARRIES_ITS_TEST)
    trials = {(trial.role, trial.run.log): trial for each in plan.experiments.values() for trial in each.trials}
    result.trials = sorted([whole, *trials.values()], key=lambda trial: list(Role).index(trial.role))
    result.dependents = plan.dependents
    if plan.dependents:
        result.reason += f"; left out with it: {', '.join(plan.dependents)}"
    return result


def prove(
    project: Project, linted: Linted, bench: Bench, patches: list[Metadata], bystanders: list[Metadata]
) -> dict[str, ProofResult]:
    """Prove the patches. The tests of `bystanders` run on the whole series only, and count unless they pass."""
    series = Variant(linted.trees.top, linted.files, "with the whole series")
    wholes = {
        patch.file: Trial(Role.WITH, series, bench.baseline(series, Subject.of_patch(project, patch)))
        for patch in (*patches, *bystanders)
    }
    misplaced = bench.misplaced()
    results = {}
    for file, whole in wholes.items():
        result = judge_whole(whole.run, file)
        if misplaced:
            result = ProofResult(Proof.BROKEN, Cause.MISPLACED, misplaced.reason, misplaced.remedy)
        if result:
            results[file] = replace(result, trials=[whole])

    reducer = open_reducer(project, linted)
    unsettled = [patch for patch in patches if patch.file not in results]
    plans = {patch.file: _plan(project, linted.trees, reducer, patch, wholes[patch.file]) for patch in unsettled}
    conduct(bench, [experiment for plan in plans.values() for experiment in plan.experiments.values()])
    return results | {file: _conclude(plan, wholes[file]) for file, plan in plans.items()}


@dataclass(frozen=True)
class _LastVerdict:
    verdict: Proof
    pin: str
    cases: list[str] = field(default_factory=list)  # that failed without the patch


@dataclass(frozen=True)
class _LastVerdicts:
    patches: dict[str, _LastVerdict]


def mark_fixed_upstream(
    project: Project, linted: Linted, target: str, results: dict[str, ProofResult], pin_changed: bool
) -> None:
    """Mark the vacuous patches that were proven at another pin, or have no earlier verdict and whose pin has moved."""
    file = project.scratch() / "verdicts" / f"last-{target}.json"
    stored = read_state(file, _LastVerdicts)
    last = stored.patches if stored else {}
    for patch in linted.files:
        result = results.get(patch.file)
        if not result or result.verdict not in (Proof.PROVEN, Proof.VACUOUS):
            continue
        name = patch.name or patch.file
        without = [trial.run for trial in result.trials if trial.role is Role.WITHOUT]
        outcomes = [outcome for run in without for outcome in run.outcomes]
        if any(run.passed for run in without):
            if name in last:
                was_proven = last[name].verdict is Proof.PROVEN and last[name].pin != linted.trees.base
                passing = {case for outcome in outcomes for case in outcome.passed}
                result.fixed_upstream = was_proven and passing.issuperset(last[name].cases)
            else:
                result.fixed_upstream = pin_changed
        if result.fixed_upstream:
            command = f"patchq drop {shlex.quote(patch.file)}"
            result.reason = f"probably fixed upstream: since the pin moved, {result.reason}"
            result.remedy = f"Read upstream's change, and if it covers this, run `{command}`."
        else:
            failing = {case for outcome in outcomes for case in outcome.failed}
            wholes = [outcome for trial in result.trials[:1] for outcome in trial.run.outcomes]
            shown = [case for outcome in wholes for case in outcome.passed if case in failing]
            last[name] = _LastVerdict(result.verdict, linted.trees.base, shown)
    write_state(file, _LastVerdicts(last))
