"""What one run of the test command showed: its JUnit file if it wrote one, and its exit status."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from junitparser import Error, Failure, JUnitXml, JUnitXmlError

from patchq.process import describe_status


class Verdict(StrEnum):
    """Worst first: a patch's verdict is the first that any of its runs has."""

    FAILED = "failed"
    NOT_RUN = "not run"
    PASSED = "passed"
    WAIVED = "waived"


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    reason: str = ""


def judge(status: int, junit: Path) -> Outcome:
    if not junit.exists():
        return Outcome(Verdict.FAILED, describe_status(status)) if status else Outcome(Verdict.PASSED)
    try:
        cases = [case for suite in JUnitXml.fromfile(str(junit)) for case in suite]
    except (JUnitXmlError, SyntaxError) as error:  # the XML parsers' errors derive from SyntaxError
        return Outcome(Verdict.FAILED, f"{describe_status(status)}, and its JUnit file cannot be read: {error}")

    failed = [case for case in cases if any(isinstance(result, Failure | Error) for result in case.result)]
    skipped = [case for case in cases if case.is_skipped]
    if failed:
        return Outcome(Verdict.FAILED, f"{len(failed)} of {len(cases)} failed, first {failed[0].name}")
    if not cases:
        return Outcome(Verdict.FAILED, "no test was collected")
    # pytest exits with 5 when whole modules skip themselves.
    if len(skipped) == len(cases) and status in (0, 5):
        return Outcome(Verdict.NOT_RUN, f"skipped: {skipped[0].result[0].message or 'no reason given'}")
    if status:
        return Outcome(Verdict.FAILED, describe_status(status))
    return Outcome(Verdict.PASSED, f"{len(cases) - len(skipped)} passed" + f", {len(skipped)} skipped" * bool(skipped))
