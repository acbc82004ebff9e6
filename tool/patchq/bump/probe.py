"""Look for one fault at other commits, by the cheapest step that shows it."""

from dataclasses import replace

from patchq.build.diagnose import error_lines
from patchq.bump.candidates import Candidate
from patchq.bump.checker import Checker, Held
from patchq.bump.faults import build_fault, cause_of, essence_of, faults_in_tests, manner_of
from patchq.bump.model import Fault, FaultKind
from patchq.gate.suite import WHOLE, fate_of, fates
from patchq.lab.outcome import Cause
from patchq.lab.run import Subject


class FaultProbe:
    def __init__(self, checker: Checker, sought: Fault) -> None:
        self._checker = checker
        self._benches = checker.benches
        self._project = checker.candidates.project
        self._sought = sought
        self._limit: int | None = None

    def look(self, position: int, repeat: int) -> Fault | None:
        """Return the sought fault if the position has it, None if it is seen not to, or else the one that hides it."""
        candidates = self._benches.candidates
        if not repeat:
            self._checker.reporter.step(f"Trying {candidates.line.label(position)}")
        candidate = candidates.at(position)
        if isinstance(candidate, Fault):
            return candidate
        steps = {FaultKind.BUILD: self._in_build, FaultKind.TEST: self._in_test, FaultKind.SUITE: self._in_suite}
        return steps[self._sought.kind](candidate, repeat)

    def _in_build(self, candidate: Candidate, repeat: int) -> Fault | None:
        run = self._benches.probe(candidate, Subject.of_build(), repeat)
        errors = map(essence_of, error_lines(run.outcomes[0].obstacles) or [""])
        is_alike = repeat or essence_of(self._sought.error) in errors  # a parallel build may meet another error first
        if is_alike and not run.passed:
            return self._sought
        return build_fault(run)

    def _in_test(self, candidate: Candidate, repeat: int) -> Fault | None:
        sought = self._sought
        patch = replace(self._benches.candidates.patches[sought.patch], tests=(sought.test,))
        subject = Subject.of_patch(self._project, patch)
        run = self._benches.probe(candidate, subject, repeat, limit=self._limit_for(subject))
        outcome = run.outcomes[0]
        is_missing = run.passed and sought.case and sought.case not in outcome.cases
        is_skipped = outcome.cause is Cause.SKIPPED or sought.case in outcome.skipped
        if sought.cause is Cause.SKIPPED and (is_skipped or is_missing):
            return sought
        if run.passed or sought.case in outcome.passed:
            return None
        seen = faults_in_tests(patch, run)[0]
        if sought.case:
            if sought.case in outcome.failed:
                return sought
            return seen
        is_alike = seen.cause is sought.cause and (repeat or seen.ending == sought.ending)
        if is_alike:
            return sought
        return seen

    def _limit_for(self, subject: Subject) -> int:
        """Return the seconds that a test gets in the search for a hang, by its time at the pin. 0 is the full time."""
        if self._limit is None and self._sought.ending == Cause.TIMED_OUT:
            pin = self._benches.pin()
            run = self._benches.baseline(pin, subject)
            if run.passed:
                self._limit = self._benches.at(pin).limit_after(run)
            else:
                self._limit = 0
        return self._limit or 0

    def _in_suite(self, candidate: Candidate, repeat: int) -> Fault | None:
        sought = self._sought
        if sought.cause is Cause.PASSED:  # so what fails is the comparison, as where the bare commit does not build
            seen = self._checker.compare_suite(Held(candidate))
            if seen and manner_of(seen) == manner_of(sought):
                return sought
            return seen
        subject = Subject.of_suite(self._project)
        run = self._benches.probe(candidate, subject, repeat)
        outcome = run.outcomes[0]
        fate = fate_of(sought.case, fates(outcome))
        if fate is None:
            return build_fault(run) or Fault(FaultKind.SUITE, outcome.reason, test=WHOLE, cause=outcome.cause)
        if cause_of(fate) is not sought.cause:
            return None
        if fate in (Cause.NOT_FOUND, Cause.SKIPPED) and sought.case != WHOLE:  # upstream may not have it yet
            bare = self._benches.probe(candidate, subject, repeat, self._benches.bare(candidate))
            if sought.case in bare.outcomes[0].passed:
                return sought
            return None
        return sought
