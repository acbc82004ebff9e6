"""Run one command of a build: log it, follow its progress, and turn its failure into an error."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from patchq.build.diagnose import diagnose
from patchq.build.workspace import Workspace
from patchq.process import run_logged

_NINJA = re.compile(r"\[(\d+)/(\d+)\] ")
_MAKE = re.compile(r"\[ *(\d+)%\] ")


def run_step(workspace: Workspace, command: Sequence[str], cwd: Path, extra: Mapping[str, str] | None = None) -> None:
    reporter = workspace.reporter

    def follow(line: str) -> None:
        reporter.output(line)
        if match := _NINJA.match(line):
            reporter.progress(int(match[1]), int(match[2]), "steps")
        elif match := _MAKE.match(line):
            reporter.progress(int(match[1]), 100, "")

    env = {**workspace.variables(), **(extra or {})}
    if run_logged(command, cwd=cwd, env=env, log=workspace.log, on_line=follow):
        raise diagnose(workspace)
