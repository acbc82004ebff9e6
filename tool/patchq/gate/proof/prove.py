"""Run each patch's trials and their controls, and give the verdicts.

The order is the proof: the tests pass with the patch, fail without it, fail there again, and pass once it is back.
"""

from collections import defaultdict
from dataclasses import replace

from patchq.config import Project
from patchq.gate.lint import Linted
from patchq.gate.patterns import matcher
from patchq.gate.proof.bench import Bench
from patchq.gate.proof.cache import Run
from patchq.gate.proof.clean_room import Variant
from patchq.gate.proof.inputs import Inputs
from patchq.gate.proof.leave_out import Reducer
from patchq.gate.proof.misplaced import misplaced_in_build
from patchq.gate.proof.plan import ProofPlan, plan_proof
from patchq.gate.proof.verdict import (
    CARRIES_ITS_TEST,
    Proof,
    ProofResult,
    Role,
    Trial,
    counted_failures,
    judge_trials,
    judge_whole,
)
from patchq.series.metadata import Metadata

_SHOULD_PASS = Role.PUT_BACK, Role.WITH_AGAIN


def prove(
    project: Project, linted: Linted, inputs: Inputs, bench: Bench, patches: list[Metadata], bystanders: list[Metadata]
) -> dict[str, ProofResult]:
    """Prove the patches. The tests of `bystanders` run on the whole series only, and count only if they fail."""
    whole = Variant(linted.trees.top, linted.files, "with the whole series")
    runs = {patch.file: bench.recall(whole, patch) or bench.run(whole, patch) for patch in (*patches, *bystanders)}
    if bench.rooms.first.has_built and (misplaced := misplaced_in_build(bench.rooms.first.workspace, inputs)):
        return {file: replace(misplaced, trials=[Trial(Role.WITH, whole, run)]) for file, run in runs.items()}
    bench.keep(run for run in runs.values() if run.passed)
    results = {file: result for file, run in runs.items() if (result := judge_whole(run, file))}
    for patch in bystanders:
        if patch.file in results and results[patch.file].verdict is not Proof.FAILING:
            del results[patch.file]

    depends = {file: linted.depends(file) for file in linted.metadata}
    reducer = Reducer(linted.trees, depends, matcher(project.config.test.keep))
    plans = [plan_proof(project, linted, reducer, p, runs[p.file]) for p in patches if p.file not in results]
    _run_failing_trials(bench, plans)
    _run_with_added_files(bench, plans)
    _run_with_patches_back(bench, plans, whole)
    results |= {plan.patch.file: _conclude(bench, plan) for plan in plans}
    for file, result in results.items():
        result.trials.insert(0, Trial(Role.WITH, whole, runs[file]))
    return results


def _by_tree(plans: list[ProofPlan], *roles: Role) -> list[tuple[ProofPlan, Trial]]:
    """Return the trials that have these roles, in an order in which those of one tree share its build."""
    groups = defaultdict(list)
    for plan in plans:
        for trial in plan.trials:
            if trial.role in roles:
                groups[trial.variant.tree].append((plan, trial))
    return [item for group in groups.values() for item in group]


def _run(bench: Bench, plan: ProofPlan, trial: Trial, occasion: str, *, may_recall: bool = True) -> Run:
    recalled = bench.recall(trial.variant, plan.patch, occasion) if may_recall else None
    run = bench.run_control if trial.role in _SHOULD_PASS else bench.run
    trial.run = recalled or run(trial.variant, plan.patch, occasion, plan.whole)
    return trial.run


def _run_failing_trials(bench: Bench, plans: list[ProofPlan]) -> None:
    """Run the tests where they should fail. Where they do, run them again."""
    trials = _by_tree(plans, Role.WITHOUT, Role.MUTANT)
    trials.sort(key=lambda item: bench.rooms.rank(item[1].variant))
    bench.rooms.expect(t.variant for plan, t in trials if not bench.recall(t.variant, plan.patch, "should fail"))
    for plan, trial in trials:
        run = _run(bench, plan, trial, "should fail")
        if counted_failures(run, plan.whole):
            repeat = Trial(Role.REPEAT, replace(trial.variant, label=f"{trial.variant.label}, again"), repeats=trial)
            plan.trials.append(repeat)
            _run(bench, plan, repeat, "should fail again", may_recall=run.cached)


def _fails_without_it(plan: ProofPlan) -> bool:
    return any(trial.repeats and trial.repeats.role is Role.WITHOUT for trial in plan.trials)


def _run_with_added_files(bench: Bench, plans: list[ProofPlan]) -> None:
    for plan in plans:
        if plan.with_added_files and _fails_without_it(plan):
            plan.trials.append(Trial(Role.ADDED_FILES, plan.with_added_files))
            _run(bench, plan, plan.trials[-1], "with added files")


def _run_with_patches_back(bench: Bench, plans: list[ProofPlan], whole: Variant) -> None:
    """Run the tests once more where they should pass. This comes last, so that one build serves most patches."""
    for plan in plans:
        failed = {trial.repeats.role for trial in plan.trials if trial.repeats}
        is_put_back = any(trial.role is Role.PUT_BACK for trial in plan.trials)
        if Role.MUTANT in failed or (failed and not is_put_back):
            plan.trials.append(Trial(Role.WITH_AGAIN, replace(whole, label=f"{whole.label}, again")))
    for plan, trial in _by_tree(plans, *_SHOULD_PASS):
        # A pass vouches only for the failures that came before it.
        earlier = [other for other in plan.trials if other.role not in _SHOULD_PASS]
        occasion = "after " + " ".join(other.variant.tree for other in earlier)
        _run(bench, plan, trial, occasion, may_recall=all(other.run and other.run.cached for other in earlier))


def _conclude(bench: Bench, plan: ProofPlan) -> ProofResult:
    """Judge the trials, and tell the bench which of their runs to cache."""
    result = plan.settled or judge_trials(plan.whole, plan.trials)
    if result.verdict is Proof.PROVEN and plan.adds_only_tests:
        result = ProofResult(Proof.BROKEN, "all that it adds is tests or their data", CARRIES_ITS_TEST)
    runs = [trial.run for trial in plan.trials if trial.run]
    if result.is_unreliable:
        bench.distrust([plan.whole, *runs])
    elif result.verdict in (Proof.PROVEN, Proof.VACUOUS):  # any other may be the machine's fault, and is tried again
        bench.keep(runs)
    also = f"; left out with it: {', '.join(plan.dependents)}" if plan.dependents else ""
    return replace(result, reason=result.reason + also, trials=plan.trials, dependents=plan.dependents)
