"""A report as JSON, JUnit, Markdown, HTML and GitHub's annotations. In each, a patch's words and logs stay text."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

from patchq.errors import DamagedStateError, UsageError
from patchq.gate.proofs import Proof
from patchq.gate.report.model import Report
from patchq.json_state import FORMAT, decode
from patchq.printable import printable
from patchq.templating import render

T = TypeVar("T")

_MAX_LINES = 100
_MAX_WIDTH = 200
_MAX_SUMMARY_BYTES = 1_000_000  # GitHub drops a summary of more than 1 MiB


def as_json(report: Report, *, texts: bool) -> dict[str, Any]:
    """Return the report as plain values: with its diffs and logs if `texts` is set."""
    return {"format": FORMAT, "ok": report.ok, **plain_values(report, texts=texts)}


def plain_values(report: Any, *, texts: bool) -> dict[str, Any]:
    """Return the fields of a report's dataclass."""

    def table(items: list[tuple[str, Any]]) -> dict[str, Any]:
        kept = ((key, value) for key, value in items if texts or key not in ("diff", "output", "fingerprints"))
        return {key: value.replace("\0", "\\x00") if isinstance(value, str) else value for key, value in kept}

    return asdict(report, dict_factory=table)


def read_report(file: Path, kind: type[T]) -> T:
    try:
        return decode(file.read_bytes(), kind, file, derived=("ok", "command"))
    except DamagedStateError as error:
        raise UsageError(
            error.message, hint="Give files that `--save FILE` wrote: all of `check`, or all of `discover`."
        ) from None


def saved(report: Report) -> str:
    return json.dumps(as_json(report, texts=True), indent=2) + "\n"


def junit(report: Report) -> str:
    """Write a JUnit case for each patch, each other file that has findings, and each suite."""
    patches = {patch.file: patch for patch in report.patches}
    others = [finding.file for finding in report.findings if report.shard[0] == 1]
    by_file = defaultdict(list)
    for finding in report.findings:
        by_file[finding.file].append(finding)
    cases = []
    for file in dict.fromkeys([*patches, *others]):
        patch = patches.get(file)
        findings = by_file[file]
        errors = [finding for finding in findings if finding.level == "error"]
        if errors:
            result = "failure"
            message = "; ".join(f"{error.rule}: {error.message}" for error in errors)
        elif patch and report.prove:
            unproved = patch.verdict in (Proof.NOT_RUN, Proof.WAIVED)
            if report.fails(patch):
                result = "failure"
            elif unproved:
                result = "skipped"
            else:
                result = ""
            message = f"{patch.verdict}: {patch.reason}"
        else:
            result = message = ""
        cases.append({"file": file, "patch": patch, "findings": findings, "result": result, "message": message})
    for suite in report.suites:
        name = f"upstream's suite for {suite.target}"
        for test in suite.tests:
            result = "failure" if test.fails else "skipped"
            message = f"{test.verdict}: {test.reason}"
            cases.append({"file": f"{name}: {test.name}", "patch": None, "result": result, "message": message})
        if not any(test.fails for test in suite.tests):
            cases.append({"file": name, "patch": None, "result": ""})
    return render("patchq.gate.report", "junit.xml", report=report, cases=cases)


def markdown(report: Report) -> str:
    """Write the summary. One that is too long loses its diffs, and then the rows that matter least."""
    text = render("patchq.gate.report", "summary.md", MARKDOWN_FILTERS, report=report)
    if len(text.encode()) <= _MAX_SUMMARY_BYTES:
        return text
    filters = MARKDOWN_FILTERS | {"text": lambda text: _markdown_text(text[:_MAX_WIDTH]), "block": lambda _: ""}
    patches = sorted(report.patches, key=lambda patch: not report.fails(patch))
    findings = sorted(report.findings, key=lambda finding: finding.level != "error")
    text = render(
        "patchq.gate.report", "summary.md", filters, report=replace(report, patches=patches, findings=findings)
    )
    kept = text.encode()[:_MAX_SUMMARY_BYTES].rpartition(b"\n")[0].decode()
    return f"{kept}\n\nThis summary is cut short to fit. The HTML report has all of it.\n"


def _markdown_text(text: str) -> str:
    """Return a code span, in which GitHub makes no link, mention or emoji. In a table, `|` must still be escaped."""
    text = " ".join(text.split()).replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    if not text:
        return ""
    return f"{fence} {text} {fence}"


def _markdown_block(text: str) -> str:
    """Return a fenced diff, cut short enough for GitHub's limit on a summary."""
    lines = text.removesuffix("\n").split("\n")
    shown = [line[:_MAX_WIDTH] for line in lines[:_MAX_LINES]]
    if len(lines) > _MAX_LINES:
        shown.append(f"... and {len(lines) - _MAX_LINES} more lines")
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return "\n".join([f"{fence}diff", *shown, fence])


MARKDOWN_FILTERS: dict[str, Callable[..., str]] = {"text": _markdown_text, "block": _markdown_block}


def html(report: Report) -> str:
    touching: dict[str, list[int]] = {}
    for index, patch in enumerate(report.patches):
        for path in patch.paths:
            touching.setdefault(path, []).append(index)
    return render("patchq.gate.report", "report.html", report=report, touching=sorted(touching.items()))


def annotations(report: Report) -> Iterator[str]:
    """Yield GitHub's workflow commands, which put a message beside a line. It shows ten, so verdicts come first."""
    for patch in report.patches:
        if report.fails(patch):
            yield _command("error", report, patch.file, patch.line, patch.verdict, f"{patch.reason}\n{patch.remedy}")
    for test in (test for suite in report.suites for test in suite.tests if test.fails):
        for file in test.patches:
            yield _command("error", report, file, 1, "upstream's suite", f"{test.name}: {test.reason}")
    for finding in sorted(report.findings, key=lambda finding: finding.level != "error"):
        text = f"{finding.message}\n{finding.remedy}"
        yield _command(finding.level, report, finding.file, finding.line, finding.rule, text)


def _command(level: str, report: Report, file: str, line: int, title: str, message: str) -> str:
    def escaped(text: str, characters: str) -> str:
        return re.sub(f"[{characters}]", lambda match: f"%{ord(match[0]):02X}", printable(text))

    properties = {
        "file": posixpath.normpath(posixpath.join(report.folder, file)),
        "line": str(line),
        "title": f"patchq: {title}",
    }
    joined = ",".join(name + "=" + escaped(value, "%\n:,") for name, value in properties.items())
    command = "error" if level == "error" else "warning"
    return f"::{command} {joined}::" + escaped(message.strip(), "%\n")
