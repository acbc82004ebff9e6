"""`patchq test`: each patch's tests on the user's own build."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from patchq.build.workspace import Workspace
from patchq.gate.selection import excuse
from patchq.lab.outcome import Verdict, combine
from patchq.lab.run import build_and_install, run_test
from patchq.series.metadata import Metadata


@dataclass(frozen=True)
class PatchResult:
    file: str
    verdict: Verdict
    reason: str
    tests: tuple[str, ...] = ()
    seconds: float = 0.0
    log: Path | None = None


def run_tests(workspace: Workspace, patches: list[Metadata], *, quick: bool) -> Iterator[PatchResult]:
    """Build if need be, install the wheel, and yield each patch's result as soon as it is known."""
    excuses = [excuse(patch, workspace.project.config, workspace.options) for patch in patches]
    build_and_install(workspace, quick=quick)
    logs = workspace.folder / "tests"
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir()
    for patch, outcome in zip(patches, excuses, strict=True):
        if outcome:
            yield PatchResult(patch.file, outcome.verdict, outcome.reason, patch.tests)
        else:
            yield _test_patch(workspace, patch, logs / (quote(patch.file, safe="", errors="replace")[:200] + ".log"))


def _test_patch(workspace: Workspace, patch: Metadata, log: Path) -> PatchResult:
    workspace.reporter.step(f"Testing {patch.file}")
    started = time.monotonic()
    outcome = combine([run_test(workspace, test, log) for test in patch.tests])
    seconds = round(time.monotonic() - started, 2)
    return PatchResult(patch.file, outcome.verdict, outcome.reason, patch.tests, seconds, log if log.exists() else None)
