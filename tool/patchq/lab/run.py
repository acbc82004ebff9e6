"""Run the tests of patches. Each `Test:` value has a process of its own, so a crash takes down no other."""

import os
import shlex
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from patchq.build.pipeline import build
from patchq.build.quick import build_quickly
from patchq.build.workspace import Workspace
from patchq.config import Project
from patchq.lab.outcome import Outcome, StartCheck, Verdict, judge, unreached
from patchq.printable import without_colour
from patchq.process import run_logged
from patchq.series.metadata import named_path
from patchq.treepath import show


def build_and_install(workspace: Workspace, *, quick: bool, suspects: Iterable[bytes] = ()) -> None:
    """Make the environment ready for tests: with the wheel to hand out, or if `quick` with no more than they need."""
    requires = workspace.project.config.test.requires
    if quick and workspace.project.config.build.project:
        build_quickly(workspace, suspects)
    elif wheel := build(workspace).wheel:
        workspace.environment.install_wheel(wheel, requires)
    else:
        workspace.environment.require(requires)


def run_test(workspace: Workspace, test: str, log: Path, max_failures: int = 0, usual: Collection[str] = ()) -> Outcome:
    """Run one `Test:` value, and append its output to `log`.

    pytest stops after any `max_failures`. `usual` has the lines that the test prints when it passes.
    """
    root, source, settings = workspace.project.root, workspace.source.path, workspace.project.config.test
    if test.startswith("-"):
        return unreached(f"the test `{test}` would be read as an option")
    if (path := named_path(test)) and not (root / path).exists():
        if not (source / path).exists():
            return unreached(f"the test file {path} does not exist")
        if not _finds_tests_in_tree(workspace.project):
            test = f"{source}/{test}"

    junit = log.with_suffix(".xml")
    junit.unlink(missing_ok=True)
    env = workspace.test_variables() | {"PATCHQ_JUNIT": str(junit)}
    # So that a plain `pytest {tests}` tells skipped from passed.
    options = [f"--junitxml={junit}", f"--maxfail={max_failures}"] if max_failures else [f"--junitxml={junit}"]
    env["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} {shlex.join(options)}"
    command = workspace.words(settings.command, tests=test, junit=str(junit))
    lines: list[str] = []

    def follow(line: str) -> None:
        lines.append(line)
        workspace.reporter.output(line)

    with tempfile.TemporaryDirectory(prefix="pq", ignore_cleanup_errors=True) as temporary:
        env["TMPDIR"] = temporary
        status = run_logged(command, cwd=root, env=env, log=log, on_line=follow, timeout=settings.timeout)
    if status is None:
        return Outcome(Verdict.FAILED, f"timed out after {settings.timeout} s")
    folders = [str(folder) for folder in (source, workspace.build_dir, root, temporary)]
    return judge(status, junit, show(without_colour("\n".join(lines).encode())), StartCheck(folders, usual))


def _finds_tests_in_tree(project: Project) -> bool:
    """Whether the test command does more with a test's path than open it: it names the tree, or runs a script."""
    command = project.config.test.command
    words = shlex.split(command)
    has_script = any(os.path.isfile(project.root / word) for word in words if not Path(word).is_absolute())  # noqa: PTH113
    return has_script or "{tests}" not in words or "{source}" in command or "PATCHQ_SOURCE" in command
