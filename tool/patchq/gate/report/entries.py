"""Put what is known of one patch into a report's entry."""

import re
from dataclasses import replace
from pathlib import Path

from patchq.gate.hunks import HunkResult
from patchq.gate.lint import Linted
from patchq.gate.lint.finding import line_of
from patchq.gate.proofs import ProofResult
from patchq.gate.report.model import HunkEntry, PatchEntry, RunEntry, SuiteEntry
from patchq.gate.suite import SuiteResult
from patchq.lab.cache import Run
from patchq.lab.experiment import CONTROLS, Role, Trial
from patchq.lab.outcome import combine
from patchq.printable import without_colour
from patchq.treepath import show

_MAX_LOG_BYTES = 100_000
_MAX_DIFF_BYTES = 500_000
_DIFF_START = re.compile(rb"^(diff |--- \S)", re.MULTILINE)


def describe_patch(linted: Linted, name: str, result: ProofResult, hunks: list[HunkResult]) -> PatchEntry:
    index = linted.trees.index(name)
    layer = linted.trees.layers[index]
    patch = linted.metadata.get(name)
    entries = describe_trials(result.trials)
    start = 0
    match = _DIFF_START.search(layer.file.data)
    if match:
        start = match.start()
    entry = PatchEntry(
        file=name,
        verdict=result.verdict,
        cause=result.cause,
        evidence=result.evidence,
        reason=result.reason,
        remedy=result.remedy,
        position=index + 1,
        line=line_of(layer.file, "Test"),
        subject="",
        explanation="",
        upstream_status="",
        kind="",
        tests=[],
        paths=[],
        left_out=result.dependents,
        fixed_upstream=result.fixed_upstream,
        runs=[entry for entry in entries if entry.role not in CONTROLS],
        controls=[entry for entry in entries if entry.role in CONTROLS],
        diff=_diff(layer.file.data[start:]),
        diff_line=layer.file.data.count(b"\n", 0, start) + 1,
        hunks=[HunkEntry(h.line, h.path, h.verdict, h.reason, describe_trials(h.trials[:1]), h.cause) for h in hunks],
    )
    if not patch:  # which cannot be read
        return entry
    return replace(
        entry,
        subject=patch.subject,
        explanation=patch.explanation,
        upstream_status=patch.upstream_status,
        kind=patch.kind,
        tests=list(patch.tests),
        paths=sorted(map(show, layer.patch.paths)),
    )


def describe_suite(target: str, result: SuiteResult) -> SuiteEntry:
    if not result.run:
        return SuiteEntry(target, 0, result.tests, None)
    run = _describe_run(Role.WITH, "with the whole series", result.run)
    return SuiteEntry(target, len(result.run.outcomes[0].passed), result.tests, run)


def describe_trials(trials: list[Trial]) -> list[RunEntry]:
    return [_describe_run(trial.role, trial.variant.label, trial.run) for trial in trials if trial.run]


def _describe_run(role: Role, label: str, run: Run) -> RunEntry:
    outcome = combine(run.outcomes)
    return RunEntry(
        role=role,
        label=label,
        outcome=outcome.verdict,
        cause=outcome.cause,
        reason=outcome.reason,
        seconds=run.seconds,
        cached=run.cached,
        log=str(run.log),
        output=_tail(run.log),
    )


def _tail(log: Path) -> str:
    data = without_colour(log.read_bytes())
    text = _text(data[-_MAX_LOG_BYTES:])
    if len(data) > _MAX_LOG_BYTES:
        return f"[the start is cut off]\n{text}"
    return text


def _diff(diff: bytes) -> str:
    text = _text(diff[:_MAX_DIFF_BYTES])
    if len(diff) > _MAX_DIFF_BYTES:
        return f"{text}\n[the end is cut off]"
    return text


def _text(data: bytes) -> str:
    return show(data).replace("\r\n", "\n")
