"""`patchq test`: each patch's tests on the user's own build."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from patchq.build.workspace import Workspace
from patchq.gate.selection import Excuses
from patchq.lab.outcome import Cause, Evidence, Verdict, combine, with_evidence
from patchq.lab.run import Conditions, Subject, Tester, build_and_install
from patchq.series.metadata import Metadata


@dataclass(frozen=True)
class PatchResult:
    file: str
    verdict: Verdict
    cause: Cause
    reason: str
    evidence: Evidence = Evidence.NONE
    tests: tuple[str, ...] = ()
    seconds: float = 0.0
    log: Path | None = None


def run_tests(workspace: Workspace, patches: list[Metadata], *, quick: bool) -> Iterator[PatchResult]:
    """Build if need be, install the wheel, and yield each patch's result as soon as it is known."""
    excuses = list(map(Excuses(workspace.project, workspace.options).of, patches))
    build_and_install(workspace, quick=quick)
    logs = workspace.folder / "tests"
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir()
    tester = Tester(workspace)
    for patch, outcome in zip(patches, excuses, strict=True):
        if outcome:
            yield PatchResult(patch.file, outcome.verdict, outcome.cause, outcome.reason, tests=patch.tests)
            continue
        workspace.reporter.step(f"Testing {patch.file}")
        log = logs / (quote(patch.file, safe="", errors="replace")[:200] + ".log")
        yield _test_patch(tester, Subject.of_patch(workspace.project, patch), log)


def _test_patch(tester: Tester, subject: Subject, log: Path) -> PatchResult:
    started = time.monotonic()
    outcome = combine([tester.test(subject, test, log, Conditions()) for test in subject.tests])
    reason = outcome.reason
    if outcome.cause is Cause.PASSED:
        reason = with_evidence(reason, outcome.evidence)
    return PatchResult(
        file=subject.owner,
        verdict=outcome.verdict,
        cause=outcome.cause,
        reason=reason,
        evidence=outcome.evidence,
        tests=subject.tests,
        seconds=round(time.monotonic() - started, 2),
        log=log if log.exists() else None,
    )
