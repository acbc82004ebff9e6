"""Name what a run shows to be wrong, and tell whether two commits fail in the same way."""

import re
from dataclasses import replace

from patchq.build.diagnose import error_lines
from patchq.bump.model import Fault, FaultKind
from patchq.lab.cache import Run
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
    return _INCIDENTAL.sub("", error[about_a_name.start() :] if about_a_name else error)


def cause_of(cause: str) -> Cause:
    """Return one cause for all the ways in which a test that has run can fail."""
    return Cause.FAILED if cause in FAILURES else Cause(cause)


def build_fault(run: Run) -> Fault | None:
    outcome = run.outcomes[0]
    if outcome.cause is not Cause.NOT_BUILT:
        return None
    first = next(iter(error_lines(outcome.obstacles)), "")
    return Fault(FaultKind.BUILD, "it prints nothing" if not first else outcome.reason, error=first, log=run.log)


def faults_in_tests(patch: Metadata, run: Run) -> list[Fault]:
    """Return a fault for each of the patch's tests that does not pass."""
    if unbuilt := build_fault(run):
        return [unbuilt]
    faults = []
    for test, outcome in zip(patch.tests, run.outcomes, strict=True):
        if outcome.cause is not Cause.PASSED:
            shown = against(outcome, Outcome(Cause.PASSED))
            case = next(iter(outcome.failed), "")
            cause = cause_of(shown.cause)
            ending = shown.reason if shown.cause is Cause.FAILED else shown.cause
            fault = Fault(FaultKind.TEST, shown.reason, patch.file, test, case, cause, log=run.log)
            faults.append(fault if case else replace(fault, ending=ending))
    return faults
