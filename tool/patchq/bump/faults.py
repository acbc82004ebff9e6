"""Name what a run shows to be wrong, and tell whether two commits fail in the same way."""

import re
from dataclasses import replace

from patchq.build.diagnose import error_lines
from patchq.bump.model import Fault, FaultKind
from patchq.lab.cache import Run
from patchq.lab.junit import names_of
from patchq.lab.outcome import FAILURES, Cause, Outcome, against
from patchq.series.metadata import Metadata

# What changes in an error from one commit or build to the next: positions, ids and temporary names.
_INCIDENTAL = re.compile(r"(?<=[:(]) ?\d+(?=[:),])|\bline \d+|\b0x[0-9a-f]+|\b[0-9a-f]{7,}\b|/tmp/\S+")
_ABOUT_A_NAME = re.compile(r"(error\b|undefined reference).*[`'\"\u2018]\w\w", re.IGNORECASE)


def manner_of(fault: Fault) -> object:
    """Return what two commits have in common if they fail in the same way."""
    return fault.kind, fault.patch, fault.test, fault.case, fault.cause, fault.ending, essence_of(fault.error)


def essence_of(error: str) -> str:
    """Return an error without what is incidental. So is the file, for a name that any of several may miss first."""
    about_a_name = _ABOUT_A_NAME.search(error)
    if about_a_name:
        error = error[about_a_name.start() :]
    return _INCIDENTAL.sub("", error)


def cause_of(cause: str) -> Cause:
    """Return one cause for all the ways in which a test that has run can fail."""
    if cause in FAILURES:
        return Cause.FAILED
    return Cause(cause)


def lost_cases(outcome: Outcome, at_pin: Outcome) -> list[str]:
    """Return the cases that pass at the pin, and are skipped or missing now."""
    tried = {*outcome.passed, *outcome.failed, *outcome.unstarted}
    return [case for case in at_pin.passed if case not in tried]


def broken_upstream(outcome: Outcome, at_pin: Outcome) -> dict[str, str]:
    """Return the suite's failing cases that count though they fail without the series too, each with the reason.

    Tests that no longer load vanish from a report, and a failure under another name takes their place.
    """
    missing = sorted(set(at_pin.passed).difference(outcome.cases))
    reasons = {}
    for case in (*outcome.failed, *outcome.unstarted):
        if case in at_pin.passed:
            reasons[case] = "it fails without the series too, and passes at the pin"
        elif missing and case not in (*at_pin.failed, *at_pin.unstarted):
            reasons[case] = f"this failure is new, and {names_of(missing[0])[-1]}, which passes at the pin, is missing"
    return reasons


def build_fault(run: Run) -> Fault | None:
    outcome = run.outcomes[0]
    if outcome.cause is not Cause.NOT_BUILT:
        return None
    first = next(iter(error_lines(outcome.obstacles)), "")
    reason = outcome.reason if first else "it prints nothing"
    return Fault(FaultKind.BUILD, reason, error=first, log=run.log)


def faults_in_tests(patch: Metadata, run: Run) -> list[Fault]:
    """Return a fault for each of the patch's tests that does not pass."""
    unbuilt = build_fault(run)
    if unbuilt:
        return [unbuilt]
    faults = []
    for test, outcome in zip(patch.tests, run.outcomes, strict=True):
        if outcome.cause is not Cause.PASSED:
            shown = against(outcome, Outcome(Cause.PASSED))
            case = next(iter(outcome.failed), "")
            cause = cause_of(shown.cause)
            ending = shown.reason if shown.cause is Cause.FAILED else shown.cause
            fault = Fault(FaultKind.TEST, shown.reason, patch.file, test, case, cause, log=run.log)
            if not case:
                fault = replace(fault, ending=ending)
            faults.append(fault)
    return faults
