"""Join saved reports of one tree: the shards of each run, and then the runs of different targets."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from patchq.errors import UsageError
from patchq.gate.hunks import HunkVerdict
from patchq.gate.proofs import FAULTS, Proof
from patchq.gate.report.model import HunkEntry, PatchEntry, Report, RunEntry, TargetVerdict

# Of a patch's verdicts on several targets, the first of these counts.
_DECIDING = (*FAULTS, Proof.PROVEN, Proof.FEATURE, Proof.WAIVED, Proof.NOT_RUN)


def merge_reports(reports: dict[Path, Report], *, strict: bool) -> Report:
    """Join the reports into one. With `strict`, a patch that ran in none of them fails the gate."""
    runs: dict[tuple[str, bool], dict[Path, Report]] = {}
    for file, report in reports.items():
        runs.setdefault((report.label, report.prove), {})[file] = report
    hint = "Give every shard and target the same commit."
    require_alike({file: _of_the_commit(report) for file, report in reports.items()}, hint)
    whole = [_join_shards(shards) for shards in runs.values()]
    if len(whole) > 1:
        merged = _join_targets(whole)
    else:
        merged = whole[0]
    merged = replace(merged, strict=merged.strict or strict, prove=merged.prove or strict)
    if strict or len(whole) > 1:
        return _with_every_patch(merged)
    return merged


def _of_the_commit(report: Report) -> dict[str, object]:
    """Return what all reports of one commit have in common. One from an older patchq lacks some of it."""
    series = {}
    if report.series:
        series = {"`series`": report.series}
    return {"`tree`": report.tree, **series, **report.fingerprints}


def require_alike(reports: dict[Path, dict[str, object]], hint: str) -> None:
    """Refuse two reports that have different values under one name."""
    seen: dict[str, tuple[Path, object]] = {}
    for file, values in reports.items():
        for name, value in values.items():
            other, expected = seen.setdefault(name, (file, value))
            if value != expected:
                raise UsageError(f"{other} and {file} are not of one run: they differ in {name}", hint=hint)


def require_every_shard(label: str, shards: list[list[int]]) -> None:
    total = shards[0][1]
    if sorted(shards) != [[number, total] for number in range(1, total + 1)]:
        given = ", ".join(f"{number}/{count}" for number, count in sorted(shards))
        message = f"for {label}, these are the shards {given}, and each of 1 to {total} is needed once"
        raise UsageError(message, hint="Run the missing ones, with the same options.")


def _join_shards(reports: dict[Path, Report]) -> Report:
    """Join one run's shards. What none of them took is an error, as it would otherwise pass by being absent."""
    first = next(iter(reports.values()))
    if len(reports) == 1 and first.shard[1] == 1:
        return first
    hint = "Give every shard the same commit and options."
    keys = ("strict", "hunks", "since", "chosen")
    require_alike({file: {f"`{key}`": getattr(own, key) for key in keys} for file, own in reports.items()}, hint)
    require_every_shard(first.label, [report.shard for report in reports.values()])
    shards = sorted(reports.values(), key=lambda report: report.shard)
    taken = Counter(patch.file for report in shards for patch in report.patches)
    taken.update(file for report in shards for file in report.unaffected)
    for file in [*first.chosen, *taken]:
        if taken[file] != 1:
            raise UsageError(f"for {first.label}, {taken[file] or 'none'} of the shards took {file}", hint=hint)
    if any(report.suite for report in shards) and not shards[0].suites:
        raise UsageError(f"for {first.label}, no shard ran upstream's suite, which is the first one's job", hint=hint)
    findings = dict.fromkeys(finding for report in shards for finding in report.findings)
    return replace(
        shards[0],
        shard=[1, 1],
        patches=sorted((patch for report in shards for patch in report.patches), key=lambda patch: patch.position),
        unaffected=sorted(file for report in shards for file in report.unaffected),
        findings=list(findings),
        suites=[suite for report in shards for suite in report.suites],
    )


def _join_targets(reports: list[Report]) -> Report:
    entries: dict[str, list[PatchEntry]] = {}
    proving = [report for report in reports if report.prove]
    for report in proving or reports:
        for patch in report.patches:
            entries.setdefault(patch.file, []).append(_labelled(patch, report))
    patches = sorted(map(_join_entries, entries.values()), key=lambda patch: patch.position)
    shown = {(p.file, hunk.line) for p in patches for hunk in p.hunks if hunk.verdict != HunkVerdict.UNTESTED}
    findings = dict.fromkeys(finding for report in reports for finding in report.findings)
    labels = list(dict.fromkeys(label for report in proving or reports for label in report.targets or [report.label]))
    return replace(
        reports[0],
        target=", ".join(labels),
        components=[],
        options={},
        targets=labels,
        prove=bool(proving),
        strict=any(report.strict for report in reports),
        hunks=any(report.hunks for report in reports),
        series=max((report.series for report in reports), key=len),
        patches=patches,
        unaffected=sorted({file for report in reports for file in report.unaffected} - entries.keys()),
        findings=[f for f in findings if f.rule != "untested-hunk" or (f.file, f.line) not in shown],
        suites=[suite for report in reports for suite in report.suites],
        series_diff=next((report.series_diff for report in reports if report.series_diff), None),
    )


def _labelled(patch: PatchEntry, report: Report) -> PatchEntry:
    """Return the entry with the name of its target in its verdicts and runs."""
    if patch.targets:
        return patch

    def named(runs: list[RunEntry]) -> list[RunEntry]:
        return [replace(run, label=f"for {report.label}, {run.label}") for run in runs]

    targets = [TargetVerdict(report.label, patch.verdict, patch.reason, patch.cause)]
    return replace(patch, targets=targets, runs=named(patch.runs), controls=named(patch.controls))


def _join_entries(entries: list[PatchEntry]) -> PatchEntry:
    hunks: dict[int, HunkEntry] = {}
    order = list(HunkVerdict)
    for hunk in sorted(
        (h for entry in entries for h in entry.hunks), key=lambda h: order.index(HunkVerdict(h.verdict))
    ):
        hunks.setdefault(hunk.line, hunk)
    return replace(
        min(entries, key=lambda entry: _DECIDING.index(Proof(entry.verdict))),
        targets=[target for entry in entries for target in entry.targets],
        runs=[run for entry in entries for run in entry.runs],
        controls=[run for entry in entries for run in entry.controls],
        hunks=[hunks[line] for line in sorted(hunks)],
    )


def _with_every_patch(report: Report) -> Report:
    """Add the patches that no run took, as `not run`."""
    taken = {*(patch.file for patch in report.patches), *report.unaffected}
    absent = [PatchEntry.absent(file, at) for at, file in enumerate(report.series, 1) if file not in taken]
    return replace(report, patches=sorted(report.patches + absent, key=lambda patch: patch.position))
