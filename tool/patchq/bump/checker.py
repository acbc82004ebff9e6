"""Check the series whole at one of upstream's commits."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from patchq.bump.benches import Benches, refuse
from patchq.bump.candidates import Candidate
from patchq.bump.evidence import objection_to
from patchq.bump.faults import broken_upstream, build_fault, cause_of, faults_in_tests, lost_cases
from patchq.bump.model import Fault, FaultKind
from patchq.gate.proofs import Proof, ProofResult, prove
from patchq.gate.report.model import SuiteVerdict
from patchq.gate.suite import WHOLE, SuiteComparison, SuiteResult, fate_of, fates
from patchq.lab.cache import Run
from patchq.lab.experiment import Role
from patchq.lab.junit import names_of
from patchq.lab.outcome import Cause, Outcome, combine
from patchq.lab.run import Subject
from patchq.reporter import Reporter
from patchq.series.metadata import Metadata


@dataclass
class Held:
    """A candidate at which all holds."""

    candidate: Candidate
    tests: dict[str, Outcome] = field(default_factory=dict)  # by the patches' old names
    suite: SuiteResult | None = None
    proofs: dict[str, ProofResult] = field(default_factory=dict)  # by their new names


class Checker:
    def __init__(self, benches: Benches, reporter: Reporter) -> None:
        self.benches = benches
        self.candidates = benches.candidates
        self._project = benches.candidates.project
        self.reporter = reporter

    def whole(self, position: int, *, with_suite: bool = True) -> Held | Fault:
        """Merge, build, run the tests and the suite, and weigh each resolution. One that is refused gives way."""
        self.reporter.step(f"Checking {self.candidates.line.label(position)}")
        while True:
            candidate = self.candidates.at(position)
            if isinstance(candidate, Fault):
                return candidate
            held = Held(candidate)
            fault = self._build(candidate) or self._test(held)
            if not fault and with_suite and self._project.config.test.suite:
                fault = self.compare_suite(held)
            if fault:
                return fault
            if self._resolutions_stand(held):
                return held

    def prove_all(self, held: Held) -> Fault | None:
        """Prove each patch, to find those that upstream has fixed. A test that now fails in a control is a fault."""
        candidate = held.candidate
        held.proofs |= self._prove(candidate, candidate.names.values())
        for old, new in candidate.names.items():
            if new in held.proofs:
                for trial in held.proofs[new].trials:
                    if trial.role is Role.WITH_AGAIN and not trial.run.passed and held.tests[old].cause is Cause.PASSED:
                        return faults_in_tests(self.candidates.patches[old], trial.run)[0]

        vacuous = [old for old, new in candidate.names.items() if _has_verdict(held.proofs.get(new), Proof.VACUOUS)]
        at_pin = self._prove(self.benches.pin(), vacuous)
        for old in vacuous:
            result = held.proofs[candidate.names[old]]
            passes_without = any(trial.role is Role.WITHOUT and trial.run.passed for trial in result.trials)
            result.fixed_upstream = passes_without and _has_verdict(at_pin.get(old), Proof.PROVEN)
        unshown = [result for result in held.proofs.values() if result.verdict in (Proof.VACUOUS, Proof.FEATURE)]
        if not all(result.fixed_upstream for result in unshown):
            self.benches.refuse_doubt("command")
        return None

    def _build(self, candidate: Candidate) -> Fault | None:
        build = self._project.config.build
        if not (build.project or build.command):
            return None
        return build_fault(self.benches.baseline(candidate, Subject.of_build()))

    def _test(self, held: Held) -> Fault | None:
        """Run each patch's tests, also those of a patch that upstream has taken."""
        config = self._project.config
        comparable = []
        if not config.test.command:
            return None
        for patch in self.candidates.patches.values():
            excused = self.candidates.excuses.of(patch)
            if excused:
                held.tests[patch.file] = excused
                continue
            run = self.benches.baseline(held.candidate, Subject.of_patch(self._project, patch))
            held.tests[patch.file] = combine(run.outcomes)
            for fault in faults_in_tests(patch, run):
                if fault.cause is not Cause.SKIPPED:
                    return fault
            if not run.passed or "{junit}" in config.test.command or any(outcome.cases for outcome in run.outcomes):
                comparable.append((patch, run))
        return next(filter(None, (self._new_skip(patch, run) for patch, run in comparable)), None)

    def _new_skip(self, patch: Metadata, run: Run) -> Fault | None:
        """Return a test or case that is skipped or missing, unlike at the pin. One that lacks a device is at both."""
        at_pin = self.benches.baseline(self.benches.pin(), Subject.of_patch(self._project, patch))
        if build_fault(at_pin):
            before = at_pin.outcomes * len(patch.tests)
        else:
            before = at_pin.outcomes
        for test, outcome, earlier in zip(patch.tests, run.outcomes, before, strict=True):
            cases = lost_cases(outcome, earlier)
            if cases or (outcome.cause is Cause.SKIPPED and earlier.cause is not Cause.SKIPPED):
                case = next(iter(cases), "")
                if case and case not in outcome.skipped:
                    symptom = "missing"
                else:
                    symptom = "skipped"
                reason = f"{names_of(case)[-1] or 'it'} is {symptom}, unlike at the pin"
                return Fault(FaultKind.TEST, reason, patch.file, test, case, Cause.SKIPPED, log=run.log)
        return None

    def compare_suite(self, held: Held) -> Fault | None:
        """Judge as the gate does. A test that upstream itself breaks counts too, if it passes at the pin."""
        self.benches.refuse_doubt("suite")
        candidate = held.candidate
        subject = Subject.of_suite(self._project)
        bench = self.benches.at(candidate, for_suite=True)
        result = SuiteComparison(bench, subject, candidate.linted, self.benches.bare(candidate).tree).compare()
        refuse(bench.misplaced())
        held.suite = result
        assert result.run
        failing = [test for test in result.tests if test.fails]
        upstreams = [test for test in result.tests if test.verdict == SuiteVerdict.UPSTREAM]
        if upstreams and not failing:
            at_pin = self.benches.baseline(self.benches.pin(), subject, for_suite=True).outcomes[0]
            reasons = broken_upstream(result.run.outcomes[0], at_pin)
            broken = [test for test in upstreams if result.cases[test.name] in reasons]
            failing = [replace(test, reason=reasons[result.cases[test.name]]) for test in broken]
        if not failing:
            return None
        test = failing[0]
        case = result.cases.get(test.name, WHOLE)
        cause = cause_of(fate_of(case, fates(result.run.outcomes[0])) or test.cause)
        old_names = [old for old, new in candidate.names.items() if [new] == test.patches]
        reason = test.reason
        if case == WHOLE and test.verdict == SuiteVerdict.CANNOT_TELL and not result.run.passed:
            reason = result.run.outcomes[0].reason
        fault = Fault(FaultKind.SUITE, reason, "".join(old_names), test.name, case, cause, log=result.run.log)
        return build_fault(result.run) or fault

    def _resolutions_stand(self, held: Held) -> bool:
        """Whether there is evidence for each resolution. The first that lacks it is refused."""
        candidate = held.candidate
        for attempt in candidate.attempts:
            file = candidate.names[attempt.pick.file]
            held.proofs |= self._prove(candidate, [file])
            extras = self.candidates.scope_of(attempt).extras
            objection = objection_to(attempt, extras, held.proofs[file], candidate, self.benches.at(candidate))
            if objection:
                self.candidates.refuse(attempt, objection, range(candidate.position, candidate.position + 1))
                return False
        return True

    def _prove(self, candidate: Candidate, files: Iterable[str]) -> dict[str, ProofResult]:
        patches = [candidate.linted.metadata[file] for file in files]
        patches = [patch for patch in patches if not self.candidates.excuses.of(patch)]
        if not patches:
            return {}
        return prove(candidate.project, candidate.linted, self.benches.at(candidate), patches, [])


def _has_verdict(result: ProofResult | None, verdict: Proof) -> bool:
    return result is not None and result.verdict is verdict
