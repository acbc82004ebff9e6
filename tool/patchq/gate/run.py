"""Run the tests of patches. Each `Test:` value has a process of its own, so a crash takes down no other."""

import re
import shlex
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from patchq.build.pipeline import build
from patchq.build.workspace import Workspace
from patchq.gate.needs import check_needs, unmet_needs
from patchq.gate.outcome import Outcome, Verdict, judge
from patchq.process import run_logged
from patchq.series.metadata import Metadata


@dataclass(frozen=True)
class PatchResult:
    file: str
    verdict: Verdict
    reason: str
    tests: tuple[str, ...] = ()
    seconds: float = 0.0
    log: Path | None = None


def run_tests(workspace: Workspace, patches: list[Metadata]) -> Iterator[PatchResult]:
    """Build if need be, install the wheel, and yield each patch's result as soon as it is known."""
    config = workspace.project.config
    for patch in patches:
        check_needs(patch, config)
    requires = config.test.requires
    if wheel := build(workspace).wheel:
        workspace.environment.install_wheel(wheel, requires)
    else:
        workspace.environment.require(requires)
    logs = workspace.folder / "tests"
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir()
    for patch in patches:
        if unmet := unmet_needs(patch, config, workspace.options):
            yield PatchResult(patch.file, Verdict.NOT_RUN, unmet, patch.tests)
        elif patch.tests:
            yield _test_patch(workspace, patch, logs / (quote(patch.file, safe="", errors="replace")[:200] + ".log"))
        elif patch.waiver:
            yield PatchResult(patch.file, Verdict.WAIVED, patch.waiver)
        else:
            yield PatchResult(patch.file, Verdict.NOT_RUN, "it names no test, and no reason: add a `Test:` trailer")


def _test_patch(workspace: Workspace, patch: Metadata, log: Path) -> PatchResult:
    workspace.reporter.step(f"Testing {patch.file}")
    started = time.monotonic()
    outcomes = [_run_one(workspace, test, log) for test in patch.tests]
    verdict = next(verdict for verdict in Verdict if any(outcome.verdict is verdict for outcome in outcomes))
    reason = "; ".join(outcome.reason for outcome in outcomes if outcome.verdict is verdict and outcome.reason)
    seconds = round(time.monotonic() - started, 2)
    return PatchResult(patch.file, verdict, reason, patch.tests, seconds, log if log.exists() else None)


def _run_one(workspace: Workspace, test: str, log: Path) -> Outcome:
    root, settings = workspace.project.root, workspace.project.config.test
    if test.startswith("-"):
        return Outcome(Verdict.FAILED, f"the test `{test}` would be read as an option")
    path = test.partition("::")[0]
    if re.search(r"/|\.[A-Za-z]\w{0,3}$", path) and not (root / path).exists():
        return Outcome(Verdict.FAILED, f"the test file {path} does not exist")

    junit = log.with_suffix(".xml")
    junit.unlink(missing_ok=True)
    env = workspace.variables() | {"PATCHQ_JUNIT": str(junit)}
    # So that a plain `pytest {tests}` tells skipped from passed.
    env["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} {shlex.quote(f'--junitxml={junit}')}"
    command = workspace.words(settings.command, tests=test, junit=str(junit))
    status = run_logged(
        command, cwd=root, env=env, log=log, on_line=workspace.reporter.output, timeout=settings.timeout
    )
    if status is None:
        return Outcome(Verdict.FAILED, f"timed out after {settings.timeout} s")
    return judge(status, junit)
