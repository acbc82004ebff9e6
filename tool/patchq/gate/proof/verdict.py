"""From the runs of a patch's tests to what they prove."""

import shlex
from dataclasses import dataclass, field
from enum import StrEnum

from patchq.gate.outcome import Verdict, combine
from patchq.gate.proof.cache import Run
from patchq.gate.proof.clean_room import Variant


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
