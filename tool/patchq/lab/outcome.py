"""What one run of a test showed: by its report if there is one, and otherwise by its exit status."""

import re
from dataclasses import dataclass, field, replace
from enum import StrEnum

from patchq import posix
from patchq.lab.junit import Case, CaseStatus, names_of
from patchq.lab.output import obstacles_in, says_none_passed, says_none_was_found
from patchq.process import describe_status

# What a shell exits with when a program is missing or cannot be run, and what Automake's tests do to be skipped.
_SHOW_NOTHING = (126, 127, 77)
_GAVE_UP = re.compile(r"^!+ .*(stopping after \d+ failures|Interrupted: )", re.MULTILINE)  # pytest's words
_UNCOUNTED = "the only cases that fail do not pass on the whole series either"


class Cause(StrEnum):
    """Why a run, a patch, a hunk or a suite's test has its verdict. The manual has a table of them."""

    # Of one run.
    PASSED = "passed"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMED_OUT = "timed-out"
    SKIPPED = "skipped"
    NOT_FOUND = "not-found"
    NOT_STARTED = "not-started"
    NOT_PREPARED = "not-prepared"
    NOT_BUILT = "not-built"
    # Of a run beside one that passed, and beside its controls.
    UNCOUNTED = "uncounted"
    UNRELIABLE = "unreliable"
    NOT_RESTORED = "not-restored"
    CARRIES_TEST = "carries-its-test"
    SAME_CODE = "same-code"
    FAILS_AT_PIN = "fails-at-pin"
    # Where nothing was tried.
    NO_CHANGE = "no-change"
    ENTANGLED = "entangled"
    NO_MUTANTS = "no-mutants"
    BAD_MUTANT = "bad-mutant"
    MISPLACED = "misplaced"
    NO_TEST = "no-test"
    OTHER_BUILD = "other-build"
    NO_DEVICE = "no-device"
    NOT_TRIED = "not-tried"
    EXCUSED = "excused"


FAILURES = (Cause.FAILED, Cause.CRASHED, Cause.TIMED_OUT)  # the test itself ran, and did not pass
STOPS = (Cause.NOT_BUILT, Cause.NOT_PREPARED, Cause.NOT_STARTED, Cause.NOT_FOUND)  # before it could show anything


class Verdict(StrEnum):
    """The result of a patch's tests. The worst comes first, and counts where its runs differ."""

    FAILED = "failed"
    NOT_RUN = "not run"
    PASSED = "passed"
    WAIVED = "waived"


class Evidence(StrEnum):
    """What an outcome rests on. The weakest comes first."""

    STATUS = "exit status"
    PARTIAL = "partial report"  # GoogleTest's, where a script or ctest may run other tests too
    REPORT = "report"
    NONE = "none"  # no test was run


@dataclass(frozen=True)
class Outcome:
    cause: Cause
    reason: str = ""
    evidence: Evidence = Evidence.NONE
    # The cases, where a report names them.
    passed: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    unstarted: list[str] = field(default_factory=list)
    is_cut_short: bool = False  # cases failed, and then the runner died or gave up, so there may be more
    # Where there is no report.
    obstacles: list[str] = field(default_factory=list)  # the lines that tell of something missing or not compiled
    is_like_absent: bool = False  # it failed, and the command does the same for a name that cannot exist
    selects: bool = False  # it passed, and the command does otherwise for such a name

    @property
    def verdict(self) -> Verdict:
        if self.cause in (*FAILURES, *STOPS, Cause.UNCOUNTED):
            return Verdict.FAILED
        return {Cause.PASSED: Verdict.PASSED, Cause.EXCUSED: Verdict.WAIVED}.get(self.cause, Verdict.NOT_RUN)

    @property
    def cases(self) -> list[str]:
        return [*self.passed, *self.failed, *self.skipped, *self.unstarted]


def with_evidence(reason: str, evidence: Evidence) -> str:
    """Return the reason for a verdict, with a note if no report bears it out."""
    if evidence is not Evidence.STATUS:
        return reason
    return f"{reason} (by exit status alone)" if reason else "by exit status alone"


def combine(outcomes: list[Outcome]) -> Outcome:
    """Return the worst outcome of a patch's runs, with the reasons of all that have its verdict."""
    verdict = min((outcome.verdict for outcome in outcomes), key=list(Verdict).index)
    worst = [outcome for outcome in outcomes if outcome.verdict is verdict]
    reasons = dict.fromkeys(outcome.reason for outcome in worst if outcome.reason)
    evidence = min((outcome.evidence for outcome in worst), key=list(Evidence).index)
    return Outcome(worst[0].cause, "; ".join(reasons), evidence)


def judge_report(status: int, cases: list[Case], output: str, evidence: Evidence = Evidence.REPORT) -> Outcome:
    """Judge a run that wrote a report. Its output adds only how a case that failed has ended."""

    def having(kind: CaseStatus) -> list[str]:
        return [case.id for case in cases if case.status is kind]

    def message_of(name: str) -> str:
        message = next(case.message for case in cases if case.id == name)
        return message.partition("\n")[0][:200] or "no reason given"

    passed, failed, unstarted, skipped = map(having, CaseStatus)

    def outcome(cause: Cause, reason: str) -> Outcome:
        is_cut_short = bool(failed or unstarted) and (_is_crash(status) or bool(_GAVE_UP.search(output)))
        return Outcome(cause, reason, evidence, passed, failed, skipped, unstarted, is_cut_short)

    if failed:
        reason = f"{len(failed) + len(unstarted)} of {len(cases)} failed, first {names_of(failed[0])[-1]}"
        if re.search(r"worker '\w+' crashed while running|\*\*\*Exception", output):
            return outcome(Cause.CRASHED, f"{reason}, with a crash")
        if "***Timeout" in output:
            return outcome(Cause.TIMED_OUT, f"{reason}, with a time-out")
        return outcome(Cause.FAILED, reason)
    if unstarted:
        return outcome(Cause.NOT_STARTED, f"{names_of(unstarted[0])[-1]} could not start: {message_of(unstarted[0])}")
    if not cases:
        return outcome(Cause.NOT_FOUND, "no test was collected")
    if not passed and status in (0, 5):  # pytest exits with 5 when whole modules skip themselves
        return outcome(Cause.SKIPPED, f"skipped: {message_of(skipped[0])}")
    if not passed:
        return outcome(Cause.NOT_STARTED, f"{_describe(status)}, and no test ran: {message_of(skipped[0])}")
    if _is_crash(status):
        return outcome(Cause.CRASHED, f"{_describe(status)}, after its cases had passed")
    if status and evidence is Evidence.PARTIAL:  # another part of the script has failed
        return replace(outcome(Cause.FAILED, _describe(status)), obstacles=obstacles_in(output))
    if status:
        return outcome(Cause.NOT_STARTED, f"{_describe(status)}, though no case of its report failed")
    also = f", {len(skipped)} skipped" if skipped else ""
    return outcome(Cause.PASSED, f"{len(passed)} passed{also}")


def judge_status(status: int, output: str) -> Outcome:
    """Judge a run that wrote no report."""

    def outcome(cause: Cause, reason: str) -> Outcome:
        return Outcome(cause, reason, Evidence.STATUS, obstacles=obstacles_in(output))

    if _is_crash(status):
        return outcome(Cause.CRASHED, _describe(status))
    if says_none_was_found(output):
        return outcome(Cause.NOT_FOUND, "no test was collected")
    if status in _SHOW_NOTHING:
        return outcome(Cause.NOT_STARTED, f"the test could not start: {_describe(status)}")
    if status:
        return outcome(Cause.FAILED, _describe(status))
    if says_none_passed(output):
        return outcome(Cause.SKIPPED, "its output says that no test passed")
    return outcome(Cause.PASSED, "")


def against(outcome: Outcome, passing: Outcome) -> Outcome:
    """Return what an outcome shows, given the same test's on a tree where it passed.

    A failure stays one only if the test is known to have run. Its `failed` then has the cases that passed there.
    """
    if (
        passing.cause is not Cause.PASSED
        and outcome.cause is passing.cause
        and set(passing.passed) <= {*outcome.passed}
    ):
        return replace(outcome, cause=Cause.UNCOUNTED, reason=_UNCOUNTED, failed=[])  # a suite with faults of its own
    if outcome.cause not in FAILURES:
        return outcome
    if outcome.failed:
        return _with_counted_cases(outcome, passing)
    new_obstacles = [line for line in outcome.obstacles if line not in passing.obstacles]
    if new_obstacles:
        return replace(outcome, cause=Cause.NOT_STARTED, reason=f"the test could not start: {new_obstacles[0]}")
    if outcome.is_like_absent and passing.selects:
        reason = "the test was not reached, as the command does the same for a name that cannot exist"
        return replace(outcome, cause=Cause.NOT_STARTED, reason=reason)
    if outcome.cause is Cause.FAILED and not set(passing.passed) <= set(outcome.passed):
        reason = f"{outcome.reason}, and no report says that the test ran"
        return replace(outcome, cause=Cause.NOT_STARTED, reason=reason)
    return outcome


def _with_counted_cases(outcome: Outcome, passing: Outcome) -> Outcome:
    if passing.cause is Cause.PASSED and not passing.passed:
        return outcome  # the command writes a report only when it fails
    known = set(passing.passed)
    counted = [case for case in outcome.failed if case in known]
    if counted:
        return replace(outcome, failed=counted)
    if known.isdisjoint(outcome.cases):  # as where Node names a file that it cannot load
        reason = f"none of the cases that pass otherwise was reached: {outcome.reason}"
        return replace(outcome, cause=Cause.NOT_STARTED, reason=reason, failed=[])
    return replace(outcome, cause=Cause.UNCOUNTED, reason=_UNCOUNTED, failed=[])


def _is_crash(status: int) -> bool:
    """Whether a signal ended the command. A shell passes on its command's death as 128 plus the signal."""
    return status < 0 or status - 128 in posix.CRASH_SIGNALS


def _describe(status: int) -> str:
    if status > 0 and _is_crash(status):
        return f"{describe_status(status)}, which from a shell means {describe_status(128 - status)}"
    return describe_status(status)
