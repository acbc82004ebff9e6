"""The options and the output that `check`, `discover` and `report` share."""

import secrets
import textwrap
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from patchq.cli.console import Console, nearby, say, say_json
from patchq.cli.options import F, json_option
from patchq.files import write_whole

if TYPE_CHECKING:
    from patchq.gate.discover.report import Discovery
    from patchq.gate.report.model import PatchEntry, Report

# Each is a function in `gate.report.formats`.
_FILES = {
    "saved": ("--save", "Write the JSON with diffs and logs, for `patchq report`."),
    "html": ("--html", "Write one self-contained page."),
    "markdown": ("--markdown", "Write a summary in Markdown."),
    "junit": ("--junit", "Write JUnit XML."),
}
_LOG_LINES = 25


def report_options(command: F) -> F:
    command = click.option("--github", is_flag=True, help="Print annotations for GitHub Actions, on stderr.")(command)
    return _with_files(command, list(_FILES))


def discovery_options(command: F) -> F:
    return _with_files(command, ["saved", "html"])


def _with_files(command: F, names: list[str]) -> F:
    for name in names:
        flag, text = _FILES[name]
        kind = click.Path(dir_okay=False, writable=True, path_type=Path)
        command = click.option(flag, name, type=kind, metavar="FILE", help=text)(command)
    return json_option(command)


def show_log(console: Console, lines: list[str], log: Path) -> None:
    tail = []
    if not console.verbose:
        tail = lines[-_LOG_LINES:]
    console.step("\n".join(f"  | {line[:300]}" for line in [*tail, f"(log: {nearby(log)})"]))


@dataclass(frozen=True)
class Output:
    console: Console
    as_json: bool
    github: bool
    files: dict[str, Path]

    @classmethod
    def take(cls, console: Console, options: dict[str, Any]) -> "Output":
        """Take the reports' options out of `options`, and make their folders now, so that a wrong path shows early."""
        files = {name: file for name in _FILES if (file := options.pop(name, None))}
        for file in files.values():
            file.parent.mkdir(parents=True, exist_ok=True)
        return cls(console, options.pop("as_json"), options.pop("github", False), files)

    @contextmanager
    def as_plain_text(self) -> Iterator[None]:
        """Keep GitHub's runner from obeying what looks like a workflow command in a log or a patch."""
        token = secrets.token_hex(16)
        if self.github:
            self.console.step(f"::stop-commands::{token}")
        try:
            yield
        finally:
            if self.github:
                self.console.step(f"::{token}::")

    def finish(self, report: "Report") -> None:
        from patchq.gate.report import formats
        from patchq.gate.report.formats import as_json

        for name, file in self.files.items():
            file.write_text(getattr(formats, name)(report), encoding="utf-8")
        self.console.clear()
        with self.as_plain_text():
            self._show_logs(report)
            if self.as_json:
                say_json(as_json(report, texts=False))
            else:
                _show_table(report)
        if self.github:
            for line in formats.annotations(report):
                say(line, err=True)
        if not report.ok:
            raise SystemExit(1)

    def finish_discovery(self, discovery: "Discovery") -> None:
        from patchq.gate.discover import report

        for name, file in self.files.items():
            write_whole(file, getattr(report, name)(discovery).encode())
        self.console.clear()
        if discovery.failing:
            names = report.some_of(discovery.failing, 10)
            self.console.warn(f"tests that fail with the whole series show nothing: {names}")
        if self.as_json:
            say_json(report.as_json(discovery, texts=False))
        else:
            _show_rows(discovery)

    def _show_logs(self, report: "Report") -> None:
        """Print the logs of runs that should not have failed. One that patches share is printed once."""
        seen = set()
        for patch in (patch for patch in report.patches if patch.verdict in ("failing", "broken")):
            runs = [*patch.runs, *(run for run in patch.controls if run.role != "repeat")]
            for run in (run for run in runs if run.outcome == "failed" and run.output not in seen):
                seen.add(run.output)
                self.console.step(f"{patch.file}, {run.label}:")
                show_log(self.console, run.output.splitlines(), Path(run.log))
        for suite in report.suites:
            if suite.run and any(test.fails for test in suite.tests):
                self.console.step(f"Upstream's suite, {suite.run.label}:")
                show_log(self.console, suite.run.output.splitlines(), Path(suite.run.log))


def _show_table(report: "Report") -> None:
    for finding in report.findings:
        text = f"{finding.file}:{finding.line}: {finding.message} [{finding.rule}]"
        say(text, label=f"{finding.level}: ", colour="red" if finding.level == "error" else "yellow")
        say(textwrap.indent(f"{finding.detail}\n{finding.remedy}".strip("\n"), "  "))
    width = max((len(patch.file) for patch in report.patches), default=0)
    if report.prove:
        for patch in report.patches:
            if report.fails(patch):
                colour = "red"
            elif patch.verdict == "proven":
                colour = "green"
            else:
                colour = "yellow"
            say(f"{patch.file:{width}}  {_reason(patch)}".rstrip(), label=f"{patch.verdict:9}", colour=colour)
            if patch.targets:
                say(f"{'':11}" + "; ".join(f"{own.target}: {own.verdict}" for own in patch.targets))
            if patch.hunks:
                kinds = Counter(hunk.verdict for hunk in patch.hunks)
                say(f"{'':11}hunks: " + ", ".join(f"{number} {kind}" for kind, number in kinds.items()))
            if patch.remedy:
                say(f"{'':11}{patch.remedy}")
    for suite in report.suites:
        for test in suite.tests:
            where = ""
            if len(report.suites) > 1:
                where = f" for {suite.target}"
            text = " ".join(f"{test.name}{where}: {test.reason}".split())
            say(text, label=f"{test.verdict:12}", colour="red" if test.fails else "yellow")
    caveat = " It proved nothing." if report.proved_nothing else ""
    say(f"{report.summary} The gate {'passes' if report.ok else 'fails'}.{caveat}")


def _show_rows(discovery: "Discovery") -> None:
    width = max((len(patch.file) for patch in discovery.patches), default=0)
    indent = 2 + max(map(len, discovery.counts), default=0)
    for patch in discovery.patches:
        if patch.verdict in ("found", "needed to build", "tests only"):
            colour = "green"
        else:
            colour = "yellow"
        say(f"{patch.file:{width}}  {' '.join(patch.reason.split())}", label=f"{patch.verdict:{indent}}", colour=colour)
        if patch.not_written:
            say(f"{'':{indent}}  Not recorded: {' '.join(patch.not_written.split())}")
    written = sum(bool(patch.written) for patch in discovery.patches)
    found = [patch for patch in discovery.patches if patch.verdict == "found"]
    if written:
        proof = " ".join(["patchq check --prove", *discovery.proof_options])
        outlook = f" Recorded the tests of {written} in patchq.toml, for `{proof}`."
    elif found and not any(patch.not_written for patch in found):
        outlook = " `patchq discover --write` records the tests."
    else:
        outlook = ""
    say(discovery.summary + outlook)


def _reason(patch: "PatchEntry") -> str:
    reason = " ".join(patch.reason.split())
    if patch.runs and all(run.cached for run in (*patch.runs, *patch.controls)):
        return f"{reason} (cached)"
    return reason
