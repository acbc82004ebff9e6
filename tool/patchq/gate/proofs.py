"""Run each patch's trials and their controls, and give the verdicts.

The order is the proof: the tests pass with the patch, fail without it, fail there again, and pass once it is back.
"""

import os
import shlex
from collections import defaultdict
from dataclasses import dataclass, field, replace
from enum import StrEnum

from patchq.config import Project
from patchq.gate.lint import Linted
from patchq.json_state import read_state, write_state
from patchq.lab.bench import Bench
from patchq.lab.cache import Run
from patchq.lab.inputs import Inputs, matcher
from patchq.lab.leave_out import Reduced, Reducer
from patchq.lab.misplaced import misplaced_in_build
from patchq.lab.outcome import Verdict, combine, is_test_material
from patchq.lab.rooms import Variant
from patchq.lab.trees import apply_mutants, copy_paths
from patchq.series.metadata import Metadata


class Proof(StrEnum):
    """What a patch's tests prove. The worst comes first, and counts where its trials differ."""

    FAILING = "failing"
    BROKEN = "broken"
    VACUOUS = "vacuous"
    NOT_RUN = "not run"
    PROVEN = "proven"
    FEATURE = "feature"
    WAIVED = "waived"


FAULTS = (Proof.FAILING, Proof.BROKEN, Proof.VACUOUS)


class Role(StrEnum):
    WITH = "with"
    PUT_BACK = "put back"
    WITHOUT = "without"
    MUTANT = "mutant"
    # The controls.
    REPEAT = "repeat"
    ADDED_FILES = "added files"
    WITH_AGAIN = "with again"


CONTROLS = (Role.REPEAT, Role.ADDED_FILES, Role.WITH_AGAIN)


@dataclass
class Trial:
    role: Role
    variant: Variant
    run: Run | None = None
    repeats: "Trial | None" = None

    @property
    def should_fail(self) -> bool:
        return self.role in (Role.WITHOUT, Role.MUTANT)


@dataclass
class ProofResult:
    verdict: Proof
    reason: str
    remedy: str = ""
    trials: list[Trial] = field(default_factory=list)
    dependents: list[str] = field(default_factory=list)
    fixed_upstream: bool = False
    is_unreliable: bool = False

    def runs(self, *roles: Role) -> list[Run]:
        return [trial.run for trial in self.trials if trial.role in roles and trial.run]


ADD_A_TEST = "Add a test that fails without it. If none can, say so with `Kind: feature` or `Test: none (REASON)`."
CARRIES_ITS_TEST = (
    "If it carries its test or the test's data, list their paths in `test.keep`. "
    "If its tests need what it adds, say `Kind: feature`."
)
MEND_THE_MUTANT = "A mutant must apply and build, and leave the tests able to start."


def judge_whole(run: Run, file: str) -> ProofResult | None:
    """Return the patch's verdict, if the run on the whole series settles it."""
    if run.passed:
        return None
    outcome = combine(run.outcomes)
    if outcome.verdict is not Verdict.FAILED:
        return ProofResult(Proof.NOT_RUN, outcome.reason)
    remedy = f"`patchq bisect {shlex.quote(file)}` finds the patch that breaks its tests." if run.is_built else ""
    return ProofResult(Proof.FAILING, outcome.reason, remedy)


def judge_trials(whole: Run, trials: list[Trial]) -> ProofResult:
    """Return the verdict of a patch whose tests pass on the whole series."""
    if not trials:
        return ProofResult(Proof.FEATURE, "its tests pass; it has no mutants to prove them by")
    judged = [_judge(trial, trial.run, whole) for trial in trials if trial.run]
    if unreliable := next((result for result in judged if result.is_unreliable), None):
        return unreliable
    verdict = min((result.verdict for result in judged), key=list(Proof).index)
    worst = [result for result in judged if result.verdict is verdict]
    reasons = [result.reason for result in worst if result.reason]
    if verdict is Proof.PROVEN and (mutants := sum(trial.role is Role.MUTANT for trial in trials)):
        reasons.append(f"{mutants} of {mutants} mutants caught")
    return ProofResult(verdict, "; ".join(reasons), worst[0].remedy)


def counted_failures(run: Run, whole: Run) -> set[tuple[int, str]]:
    """Return the failures that show something: for each, the position of its `Test:` value and its case, if named.

    A case that did not pass on the whole series, because it is skipped or absent there, shows nothing by failing.
    """
    counted = set()
    for position, (outcome, passing) in enumerate(zip(run.outcomes, whole.outcomes, strict=False)):
        if outcome in run.failures:
            cases = set(outcome.failed).intersection(passing.passed) if outcome.failed and passing.passed else {""}
            counted |= {(position, case) for case in cases}
    return counted


def _judge(trial: Trial, run: Run, whole: Run) -> ProofResult:
    """Return what one trial makes of the patch. `proven` with no reason is no objection."""
    if trial.should_fail:
        return _judge_failure(trial, run, whole)
    reason = combine(run.outcomes).reason
    if trial.role is Role.PUT_BACK and not run.passed:
        remedy = "Give it a test that needs no later patch, or join it with them."
        return ProofResult(
            Proof.BROKEN, f"its tests need the patches that depend on it, or are unreliable: {reason}", remedy
        )
    if trial.role is Role.WITH_AGAIN and not run.passed:
        return _unreliable(f"they passed with the whole series, and then did not: {reason}")
    if trial.role is Role.ADDED_FILES and run.passed:
        reason = "without it, its tests lack only the files that it adds, so its other changes are not shown to matter"
        return ProofResult(Proof.BROKEN, reason, CARRIES_ITS_TEST)
    first = trial.repeats
    if first and first.run and counted_failures(first.run, whole).isdisjoint(counted_failures(run, whole)):
        then = "passed" if run.passed else f"gave: {reason}"
        return _unreliable(f"they failed {_where(first)} ({combine(first.run.failures).reason}), and then {then}")
    return ProofResult(Proof.PROVEN, "")


def _judge_failure(trial: Trial, run: Run, whole: Run) -> ProofResult:
    where, outcome, is_mutant = _where(trial), combine(run.outcomes), trial.role is Role.MUTANT
    if counted := counted_failures(run, whole):
        failures = [run.outcomes[position] for position in sorted({position for position, _ in counted})]
        return ProofResult(Proof.PROVEN, "" if is_mutant else f"{where}: {combine(failures).reason}")
    remedy = "Add a test that catches that mutant." if is_mutant else ADD_A_TEST
    if run.failures:
        return ProofResult(Proof.VACUOUS, f"the only cases that fail {where} do not run on the whole series", remedy)
    if outcome.verdict is Verdict.FAILED:
        remedy = f"If a later patch needs this one, give that one a `Depends-On:` trailer. {CARRIES_ITS_TEST}"
        return ProofResult(Proof.BROKEN, f"{where}, {outcome.reason}", MEND_THE_MUTANT if is_mutant else remedy)
    if all(other.verdict is Verdict.NOT_RUN for other in run.outcomes):
        return ProofResult(Proof.NOT_RUN, f"{where}, {outcome.reason}")
    return ProofResult(Proof.VACUOUS, f"its tests pass {where}", remedy)


def _where(trial: Trial) -> str:
    return "without it" if trial.role is Role.WITHOUT else trial.variant.label


def _unreliable(why: str) -> ProofResult:
    remedy = "Make them give the same result on the same tree. If the machine was at fault, run the proof again."
    return ProofResult(Proof.BROKEN, f"its tests are unreliable: {why}", remedy, is_unreliable=True)


@dataclass
class ProofPlan:
    patch: Metadata
    whole: Run
    trials: list[Trial] = field(default_factory=list)  # the controls join them as they fall due
    dependents: list[str] = field(default_factory=list)
    with_added_files: Variant | None = None  # without the patch, but for the files that it adds
    adds_only_tests: bool = False
    settled: ProofResult | None = None  # the verdict, where no trial could show anything


def plan_proof(project: Project, linted: Linted, reducer: Reducer, patch: Metadata, whole: Run) -> ProofPlan:
    """Plan for a patch whose tests have passed on the whole series, in the run `whole`."""
    plan = ProofPlan(patch, whole)
    if patch.kind != "feature":
        reduced = reducer.leave_out(patch.file)
        if reduced.without == reduced.put_back:
            reason = "leaving it out changes nothing: it is undone, or `test.keep` keeps all of it"
            return ProofPlan(patch, whole, settled=ProofResult(Proof.VACUOUS, reason, ADD_A_TEST))
        _add_absence(plan, linted, reduced)
    # One failure catches a mutant, unless it is of a case that the whole series skips.
    enough = 1 + sum(len(outcome.skipped) for outcome in whole.outcomes)
    for mutant in apply_mutants(project, linted.trees, patch.mutants):
        if mutant.error:
            reason = f"its mutant is of no use: {mutant.error.message}"
            return ProofPlan(patch, whole, settled=ProofResult(Proof.BROKEN, reason, MEND_THE_MUTANT))
        variant = Variant(mutant.after, [*linted.files, mutant.file], f"with the mutant {mutant.file.file}", enough)
        plan.trials.append(Trial(Role.MUTANT, variant))
    return plan


def _add_absence(plan: ProofPlan, linted: Linted, reduced: Reduced) -> None:
    store, plan.dependents = linted.trees.store, reduced.dependents
    kept = [file for file in linted.files if file.file not in reduced.dependents]
    if reduced.put_back != linted.trees.top:
        plan.trials.append(Trial(Role.PUT_BACK, Variant(reduced.put_back, kept, "without its dependents")))
    others = [file for file in kept if file.file != plan.patch.file]
    label = "without it and its dependents" if reduced.dependents else "without it"
    plan.trials.append(Trial(Role.WITHOUT, Variant(reduced.without, others, label)))

    # A test can fail in silence for want of a file that the patch adds. Only trying it with those files tells.
    added = [
        path for path in store.differences(reduced.without, reduced.put_back) if not store.leaf(reduced.without, path)
    ]
    tree = copy_paths(store, reduced.without, reduced.put_back, added)
    if tree != reduced.put_back and added:
        plan.with_added_files = Variant(tree, others, f"{label}, but with the files that it adds")
    plan.adds_only_tests = tree == reduced.put_back and all(is_test_material(os.fsdecode(path)) for path in added)


_SHOULD_PASS = Role.PUT_BACK, Role.WITH_AGAIN


def prove(
    project: Project, linted: Linted, inputs: Inputs, bench: Bench, patches: list[Metadata], bystanders: list[Metadata]
) -> dict[str, ProofResult]:
    """Prove the patches. The tests of `bystanders` run on the whole series only, and count only if they fail."""
    whole = Variant(linted.trees.top, linted.files, "with the whole series")
    runs = {patch.file: bench.recall(whole, patch) or bench.run(whole, patch) for patch in (*patches, *bystanders)}
    if bench.rooms.first.has_built and (misplaced := misplaced_in_build(bench.rooms.first.workspace, inputs)):
        return {
            file: ProofResult(Proof.BROKEN, misplaced.reason, misplaced.remedy, [Trial(Role.WITH, whole, run)])
            for file, run in runs.items()
        }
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


@dataclass(frozen=True)
class _LastVerdict:
    verdict: Proof
    pin: str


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
        if result.verdict is Proof.VACUOUS and any(run.passed for run in result.runs(Role.WITHOUT)):
            if name in last:
                result.fixed_upstream = last[name].verdict is Proof.PROVEN and last[name].pin != linted.trees.base
            else:
                result.fixed_upstream = pin_changed
        if result.fixed_upstream:
            result.reason = f"probably fixed upstream: since the pin moved, {result.reason}"
            result.remedy = (
                f"Read upstream's change, and if it covers this, run `patchq drop {shlex.quote(patch.file)}`."
            )
        else:
            last[name] = _LastVerdict(result.verdict, linted.trees.base)
    write_state(file, _LastVerdicts(last))
