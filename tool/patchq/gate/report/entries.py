"""Put what is known of one patch into a report's entry."""

import re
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
    layer, patch = linted.trees.layers[index], linted.metadata.get(name)
    entries = describe_trials(result.trials)
    start = match.start() if (match := _DIFF_START.search(layer.file.data)) else 0
    return PatchEntry(
        file=name,
        verdict=result.verdict,
        cause=result.cause,
        evidence=result.evidence,
        reason=result.reason,
        remedy=result.remedy,
        position=index + 1,
        line=line_of(layer.file, "Test"),
        subject=patch.subject if patch else "",
        explanation=patch.explanation if patch else "",
        upstream_status=patch.upstream_status if patch else "",
        kind=patch.kind if patch else "",
        tests=list(patch.tests) if patch else [],
        paths=sorted(map(show, layer.patch.paths)) if patch else [],
        left_out=result.dependents,
        fixed_upstream=result.fixed_upstream,
        runs=[entry for entry in entries if entry.role not in CONTROLS],
        controls=[entry for entry in entries if entry.role in CONTROLS],
        diff=_diff(layer.file.data[start:]),
        diff_line=layer.file.data.count(b"\n", 0, start) + 1,
        hunks=[HunkEntry(h.line, h.path, h.verdict, h.reason, describe_trials(h.trials[:1]), h.cause) for h in hunks],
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
    return f"[the start is cut off]\n{text}" if len(data) > _MAX_LOG_BYTES else text


def _diff(diff: bytes) -> str:
    text = _text(diff[:_MAX_DIFF_BYTES])
    return f"{text}\n[the end is cut off]" if len(diff) > _MAX_DIFF_BYTES else text


def _text(data: bytes) -> str:
    return show(data).replace("\r\n", "\n")
