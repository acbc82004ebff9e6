"""Put what is known of one patch into a report's entry."""

import re
from pathlib import Path

from patchq.gate.lint import Linted
from patchq.gate.lint.finding import line_of
from patchq.gate.outcome import combine
from patchq.gate.proof.cache import Run
from patchq.gate.proof.verdict import CONTROLS, ProofResult, Trial
from patchq.gate.report.model import PatchEntry, RunEntry
from patchq.printable import without_colour
from patchq.treepath import show

_MAX_LOG_BYTES = 100_000
_MAX_DIFF_BYTES = 500_000


def describe_patch(linted: Linted, name: str, result: ProofResult) -> PatchEntry:
    index = linted.trees.index(name)
    layer, patch = linted.trees.layers[index], linted.metadata.get(name)
    entries = [_describe_run(trial, trial.run) for trial in result.trials if trial.run]
    return PatchEntry(
        file=name,
        verdict=result.verdict,
        reason=result.reason,
        remedy=result.remedy,
        position=index + 1,
        line=line_of(layer.file, "Test"),
        subject=patch.subject if patch else "",
        explanation=patch.explanation if patch else "",
        upstream_status=patch.upstream_status if patch else "",
        kind=patch.kind if patch else "",
        tests=list(patch.tests) if patch else [],
        paths=sorted(map(show, layer.file.parse(layer.strip).paths)) if patch else [],
        left_out=result.dependents,
        fixed_upstream=result.fixed_upstream,
        runs=[entry for entry in entries if entry.role not in CONTROLS],
        controls=[entry for entry in entries if entry.role in CONTROLS],
        diff=_diff(layer.file.data),
    )


def _describe_run(trial: Trial, run: Run) -> RunEntry:
    outcome = combine(run.outcomes)
    return RunEntry(
        role=trial.role,
        label=trial.variant.label,
        outcome=outcome.verdict,
        reason=outcome.reason,
        seconds=run.seconds,
        cached=run.cached,
        log=str(run.log),
        output=_tail(run.log),
    )


def _tail(log: Path) -> str:
    data = without_colour(log.read_bytes())
    return "[the start is cut off]\n" * (len(data) > _MAX_LOG_BYTES) + _text(data[-_MAX_LOG_BYTES:])


def _diff(data: bytes) -> str:
    diff = data[match.start() :] if (match := re.search(rb"^(diff |--- \S)", data, re.MULTILINE)) else data
    return _text(diff[:_MAX_DIFF_BYTES]) + "\n[the end is cut off]" * (len(diff) > _MAX_DIFF_BYTES)


def _text(data: bytes) -> str:
    return show(data).replace("\r\n", "\n")
