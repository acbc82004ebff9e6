"""The gate from start to end: lint, choose the patches, prove them, and write it all down."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchq.build.options import Options
from patchq.build.toolchain.tools import lack_of_device
from patchq.config import Project
from patchq.enclosing import top_folder
from patchq.errors import PatchqError
from patchq.gate.hunks import HunkResult, HunkVerdict, try_hunks
from patchq.gate.lint import Linted, lint, with_rule_levels
from patchq.gate.lint.finding import Finding
from patchq.gate.proofs import Proof, ProofResult, mark_fixed_upstream, prove
from patchq.gate.report.entries import describe_patch, describe_suite
from patchq.gate.report.model import Report
from patchq.gate.selection import (
    Excuses,
    deal,
    expected_cost,
    require_known,
    require_known_options,
    require_suite,
    require_test_command,
    with_suite_if_needed,
)
from patchq.gate.since import Impact, find_change, fork_point
from patchq.gate.suite import run_suite
from patchq.lab.bench import open_bench
from patchq.lab.inputs import Inputs
from patchq.lab.misplaced import doubt_about_source, misplaced_in_settings
from patchq.lab.outcome import Cause
from patchq.reporter import Reporter
from patchq.series.folder import select
from patchq.stack.replay.series_diff import SeriesDiff, diff_since
from patchq.stack.transaction.history import previous_pin


@dataclass(frozen=True)
class Request:
    references: tuple[str, ...] = ()
    prove: bool = False
    hunks: bool = False
    suite: bool = False
    strict: bool = False
    since: str | None = None
    needing: tuple[str, ...] = ()
    shard: tuple[int, int] = (1, 1)
    reuse: bool = True
    outputs: tuple[Path, ...] = ()  # the reports to be written, which are no input of any test


@dataclass
class _Proofs:
    """One shard's results."""

    results: dict[str, ProofResult] = field(default_factory=dict)
    hunks: dict[str, list[HunkResult]] = field(default_factory=dict)
    unaffected: list[str] = field(default_factory=list)  # by the change that `--since` gives


def check(project: Project, request: Request, options: Options, reporter: Reporter) -> Report:
    config = project.config
    require_known_options(config, options)
    require_known("target or component", request.needing, [*config.targets, *config.components])
    if request.prove:
        require_test_command(config)
    if request.suite:
        require_suite(config)

    linted = lint(project, reporter, reuse=request.reuse)
    named = {select(linted.files, reference).file for reference in request.references}
    chosen = [file.file for file in linted.files if file.file in named or not named]
    if request.needing:
        chosen = [f for f in chosen if f in linted.metadata and set(linted.metadata[f].needs) & set(request.needing)]
    if request.prove:  # by the patches of all shards, whose reports must be of one build
        options = with_suite_if_needed(filter(None, map(linted.metadata.get, chosen)), config, options)
    # Another patch's findings are left out, unless they keep the series from applying.
    hidden = {layer.file.file for layer in linted.trees.layers if not layer.error}.difference(chosen)
    shown = set(chosen)
    findings = [finding for finding in linted.findings if finding.file not in hidden or finding.other in shown]

    if not request.prove:
        stopped = "needs --prove"
    elif not linted.applies:
        stopped = "the series does not apply"
    else:  # that one patch has no test fails the gate, but says nothing against the others' proofs
        has_errors = any(finding.level == "error" and finding.rule != "no-test" for finding in findings)
        stopped = "the lint found errors" if has_errors else ""
    inputs = Inputs(project, linted.metadata.values(), request.outputs)
    fingerprints = {}
    if request.prove or request.suite:
        fingerprints = inputs.fingerprints(linted.metadata.values())
    if stopped:
        mine = deal(dict.fromkeys(chosen, 0), request.shard)
        proofs = _Proofs({file: _unproved(linted, file, stopped) for file in mine})
    else:
        proofs = _prove(project, linted, inputs, chosen, request, options, reporter)
    linted.trees.memo.save()
    results = proofs.results
    series_diff = None
    since = ""
    if request.since is not None:
        series_diff = _series_diff(project, linted, request.since, reporter)
        since = fork_point(project.root, request.since)
    report = Report(
        target=options.target,
        components=sorted(set(options.components)),
        upstream=config.upstream.commit,
        tree=linted.trees.top if linted.applies else "",
        folder=os.path.relpath(project.patches, top_folder(project.root)),
        prove=request.prove,
        strict=request.strict,
        shard=list(request.shard),
        patches=[describe_patch(linted, f, results[f], proofs.hunks.get(f, [])) for f in chosen if f in results],
        unaffected=proofs.unaffected,
        findings=findings + with_rule_levels(project, linted.files, _untested(proofs.hunks)),
        series_diff=series_diff,
        series=[file.file for file in linted.files],
        options=describe_options(options),
        hunks=request.hunks,
        suite=request.suite,
        chosen=chosen,
        since=since,
        fingerprints=fingerprints,
    )
    if request.suite and request.shard[0] == 1:
        if lack := lack_of_device(project, options):
            reporter.warn(f"the suite shows nothing of the device: {lack}")
        result = run_suite(project, linted, inputs, options, reporter, reuse=request.reuse)
        return replace(report, suites=[describe_suite(report.label, result)])
    return report


def describe_options(options: Options) -> dict[str, str]:
    described = {**options.values, **options.defines}
    if options.debug:
        described["debug"] = "on"
    if options.sanitizers:
        described["sanitize"] = ",".join(sorted(options.sanitizers))
    return described


def _untested(hunks: dict[str, list[HunkResult]]) -> list[Finding]:
    remedy = 'Add a test that fails without it, or remove it. If no test can: `Untested-Hunk: PATH "TEXT" (REASON)`.'
    return [
        Finding("untested-hunk", file, hunk.line, f"this hunk of {hunk.path} is untested: {hunk.reason}", remedy)
        for file, own in hunks.items()
        for hunk in own
        if hunk.verdict is HunkVerdict.UNTESTED
    ]


def _series_diff(project: Project, linted: Linted, revision: str, reporter: Reporter) -> SeriesDiff | None:
    """Return how the series has changed, or None if either version of it cannot be applied."""
    try:
        commit = fork_point(project.root, revision)
        if not linted.applies:
            return None
        return diff_since(project, linted.trees.store, linted.files, commit, reporter)
    except PatchqError as error:
        reporter.warn(f"the series cannot be compared with that of {revision}: {error.message}")
        return None


def _unproved(linted: Linted, file: str, reason: str) -> ProofResult:
    patch = linted.metadata.get(file)
    if patch and patch.waiver and not patch.tests:
        return ProofResult(Proof.WAIVED, Cause.EXCUSED, patch.waiver)
    return ProofResult(Proof.NOT_RUN, Cause.NOT_TRIED, reason)


def _prove(
    project: Project,
    linted: Linted,
    inputs: Inputs,
    chosen: list[str],
    request: Request,
    options: Options,
    reporter: Reporter,
) -> _Proofs:
    if request.since is None:
        change = Impact(set(chosen))
    else:
        change = find_change(project, linted, inputs, request.since)
    if change.cause:
        reporter.step(f"Every patch is affected: {change.cause}")
    excuse = Excuses(project, options).of
    excuses = {file: excuse(linted.metadata[file]) for file in chosen}
    costs = dict.fromkeys(chosen, 0)
    if request.shard[1] > 1:
        for file in chosen:
            if file in change.affected and not excuses[file]:
                costs[file] = expected_cost(project, linted, file, with_hunks=request.hunks)
    mine = deal(costs, request.shard)

    results = {}
    hunks = {}
    patches = []
    bystanders = []
    for file in filter(mine.__contains__, chosen):
        outcome = excuses[file]
        if not outcome:
            if file in change.affected:
                patches.append(linted.metadata[file])
            elif change.has_bystanders:  # a patch can break a test of code that it does not touch
                bystanders.append(linted.metadata[file])
        elif file in change.affected:
            verdict = Proof.WAIVED if outcome.cause is Cause.EXCUSED else Proof.NOT_RUN
            results[file] = ProofResult(verdict, outcome.cause, outcome.reason)
    if patches or bystanders:
        misplaced = misplaced_in_settings(project, inputs)
        if misplaced:
            results |= {
                patch.file: ProofResult(Proof.BROKEN, Cause.MISPLACED, misplaced.reason, misplaced.remedy)
                for patch in (*patches, *bystanders)
            }
        else:
            with open_bench(project, linted.trees, inputs, options, reporter, reuse=request.reuse) as bench:
                results |= prove(project, linted, bench, patches, bystanders)
                if request.hunks:
                    hunks = try_hunks(project, linted, bench, results)
                pin_changed = change.pin_changed or previous_pin(project) is not None
                mark_fixed_upstream(project, linted, options.target, results, pin_changed)
            _add_doubt_about_source(project, inputs, results.values(), reporter)
    return _Proofs(results, hunks, [file for file in chosen if file in mine and file not in results])


def _add_doubt_about_source(
    project: Project, inputs: Inputs, results: Iterable[ProofResult], reporter: Reporter
) -> None:
    """Warn if the build or the tests may not read the tree under test, where no test was seen to follow it."""
    unshown = [result for result in results if result.verdict in (Proof.VACUOUS, Proof.FAILING, Proof.FEATURE)]
    doubt = unshown and doubt_about_source(project, inputs)
    if doubt:
        reporter.warn(doubt)
        for result in unshown:
            if result.verdict is not Proof.FEATURE:
                if result.remedy:
                    result.remedy = f"{doubt} Otherwise: {result.remedy}"
                else:
                    result.remedy = doubt
