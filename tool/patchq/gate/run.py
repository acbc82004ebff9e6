"""Run the tests of patches. Each `Test:` value has a process of its own, so a crash takes down no other."""

import shlex
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from patchq.build.options import Options
from patchq.build.pipeline import build
from patchq.build.workspace import Workspace
from patchq.config import Config
from patchq.errors import UsageError
from patchq.gate.needs import check_needs, unmet_needs
from patchq.gate.outcome import Outcome, Verdict, combine, judge, unreached
from patchq.process import run_logged
from patchq.series.metadata import Metadata, named_path


@dataclass(frozen=True)
class PatchResult:
    file: str
    verdict: Verdict
    reason: str
    tests: tuple[str, ...] = ()
    seconds: float = 0.0
    log: Path | None = None


def require_test_command(config: Config) -> None:
    if not config.test.command:
        hint = 'Set `command` under [test], such as "pytest {tests}".'
        raise UsageError("patchq.toml does not say how to test", hint=hint)


def run_tests(workspace: Workspace, patches: list[Metadata]) -> Iterator[PatchResult]:
    """Build if need be, install the wheel, and yield each patch's result as soon as it is known."""
    excuses = [excuse(patch, workspace.project.config, workspace.options) for patch in patches]
    build_and_install(workspace)
    logs = workspace.folder / "tests"
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir()
    for patch, outcome in zip(patches, excuses, strict=True):
        if outcome:
            yield PatchResult(patch.file, outcome.verdict, outcome.reason, patch.tests)
        else:
            yield _test_patch(workspace, patch, logs / (quote(patch.file, safe="", errors="replace")[:200] + ".log"))


def excuse(patch: Metadata, config: Config, options: Options) -> Outcome | None:
    """The verdict of a patch that has no test to run here."""
    check_needs(patch, config)
    if unmet := unmet_needs(patch, config, options):
        return Outcome(Verdict.NOT_RUN, unmet)
    if patch.tests:
        return None
    if patch.waiver:
        return Outcome(Verdict.WAIVED, patch.waiver)
    return Outcome(Verdict.NOT_RUN, "it names no test, and no reason: add a `Test:` trailer")


def build_and_install(workspace: Workspace) -> None:
    requires = workspace.project.config.test.requires
    if wheel := build(workspace).wheel:
        workspace.environment.install_wheel(wheel, requires)
    else:
        workspace.environment.require(requires)


def _test_patch(workspace: Workspace, patch: Metadata, log: Path) -> PatchResult:
    workspace.reporter.step(f"Testing {patch.file}")
    started = time.monotonic()
    outcome = combine([run_test(workspace, test, log) for test in patch.tests])
    seconds = round(time.monotonic() - started, 2)
    return PatchResult(patch.file, outcome.verdict, outcome.reason, patch.tests, seconds, log if log.exists() else None)


def run_test(workspace: Workspace, test: str, log: Path, max_failures: int = 0) -> Outcome:
    """One `Test:` value. Its output is appended to `log`. pytest stops after any `max_failures`."""
    root, settings = workspace.project.root, workspace.project.config.test
    if test.startswith("-"):
        return unreached(f"the test `{test}` would be read as an option")
    if (path := named_path(test)) and not (root / path).exists():
        return unreached(f"the test file {path} does not exist")

    junit = log.with_suffix(".xml")
    junit.unlink(missing_ok=True)
    env = workspace.test_variables() | {"PATCHQ_JUNIT": str(junit)}
    # So that a plain `pytest {tests}` tells skipped from passed.
    options = [f"--junitxml={junit}"] + [f"--maxfail={max_failures}"] * bool(max_failures)
    env["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} {shlex.join(options)}"
    command = workspace.words(settings.command, tests=test, junit=str(junit))
    earlier = log.stat().st_size if log.exists() else 0
    status = run_logged(
        command, cwd=root, env=env, log=log, on_line=workspace.reporter.output, timeout=settings.timeout
    )
    if status is None:
        return Outcome(Verdict.FAILED, f"timed out after {settings.timeout} s")
    return judge(status, junit, log.read_bytes()[earlier:])
