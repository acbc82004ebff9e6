"""The gate from start to end: lint, choose the patches, prove them, and write it all down."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from patchq.build.options import Options
from patchq.config import Project
from patchq.enclosing import top_folder
from patchq.errors import PatchqError, UsageError, suggest
from patchq.gate.lint import Linted, lint
from patchq.gate.outcome import Verdict
from patchq.gate.proof.bench import open_bench
from patchq.gate.proof.fixed_upstream import mark_fixed_upstream
from patchq.gate.proof.inputs import Inputs
from patchq.gate.proof.misplaced import doubt_about_source, misplaced_in_settings
from patchq.gate.proof.prove import prove
from patchq.gate.proof.since import Impact, find_change, fork_point
from patchq.gate.proof.verdict import Proof, ProofResult
from patchq.gate.report.entries import describe_patch
from patchq.gate.report.model import Report
from patchq.gate.run import excuse, require_test_command
from patchq.reporter import Reporter
from patchq.series.folder import select
from patchq.stack.replay.series_diff import SeriesDiff, diff_since
from patchq.stack.transaction.history import previous_pin


@dataclass(frozen=True)
class Request:
    references: tuple[str, ...] = ()
    prove: bool = False
    strict: bool = False
    since: str | None = None
    needing: tuple[str, ...] = ()
    shard: tuple[int, int] = (1, 1)
    reuse: bool = True
    outputs: tuple[Path, ...] = ()  # the reports to be written, which are no input of any test


def check(project: Project, request: Request, options: Options, reporter: Reporter) -> Report:
    config = project.config
    _require_known("target", [options.target], config.targets)
    _require_known("component", options.components, config.components)
    _require_known("target or component", request.needing, [*config.targets, *config.components])
    if request.prove:
        require_test_command(config)

    linted = lint(project, reporter)
    named = {select(linted.files, reference).file for reference in request.references}
    chosen = [file.file for file in linted.files if file.file in named or not named]
    if request.needing:
        chosen = [f for f in chosen if f in linted.metadata and set(linted.metadata[f].needs) & set(request.needing)]
    # Another patch's findings are left out, unless they keep the series from applying.
    hidden = {layer.file.file for layer in linted.trees.layers if not layer.error}.difference(chosen)
    shown = set(chosen)
    findings = [finding for finding in linted.findings if finding.file not in hidden or finding.other in shown]

    if not request.prove:
        stopped = "needs --prove"
    elif not linted.applies:
        stopped = "the series does not apply"
    else:
        stopped = "the lint found errors" if any(finding.level == "error" for finding in findings) else ""
    unaffected: list[str] = []
    if stopped:
        results = {file: _unproved(linted, file, stopped) for file in _deal(chosen, request.shard)}
    else:
        results, unaffected = _prove(project, linted, chosen, request, options, reporter)
    return Report(
        target=options.target,
        components=sorted(set(options.components)),
        upstream=config.upstream.commit,
        tree=linted.trees.top if linted.applies else "",
        folder=os.path.relpath(project.patches, top_folder(project.root)),
        prove=request.prove,
        strict=request.strict,
        shard=list(request.shard),
        patches=[describe_patch(linted, file, results[file]) for file in chosen if file in results],
        unaffected=unaffected,
        findings=findings,
        series_diff=_series_diff(project, linted, request.since, reporter) if request.since is not None else None,
    )


def _series_diff(project: Project, linted: Linted, revision: str, reporter: Reporter) -> SeriesDiff | None:
    """Return how the series has changed, or None if either version of it cannot be applied."""
    try:
        commit = fork_point(project.root, revision)
        return diff_since(project, linted.trees.store, linted.files, commit, reporter) if linted.applies else None
    except PatchqError as error:
        reporter.warn(f"the series cannot be compared with that of {revision}: {error.message}")
        return None


def _require_known(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError(f"patchq.toml has no {kind} `{name}`", hint=suggest(name, known))


def _unproved(linted: Linted, file: str, reason: str) -> ProofResult:
    patch = linted.metadata.get(file)
    if patch and patch.waiver and not patch.tests:
        return ProofResult(Proof.WAIVED, patch.waiver)
    return ProofResult(Proof.NOT_RUN, reason)


def _deal(files: list[str], shard: tuple[int, int]) -> list[str]:
    return files[shard[0] - 1 :: shard[1]]


def _prove(
    project: Project, linted: Linted, chosen: list[str], request: Request, options: Options, reporter: Reporter
) -> tuple[dict[str, ProofResult], list[str]]:
    """This shard's results, and those of its patches that the change does not affect."""
    inputs = Inputs(project, linted.metadata.values(), request.outputs)
    change = Impact(set(chosen)) if request.since is None else find_change(project, linted, inputs, request.since)
    if change.cause:
        reporter.step(f"Every patch is affected: {change.cause}")
    excuses = {file: excuse(linted.metadata[file], project.config, options) for file in chosen}
    # Those that cost builds are dealt first, so that each shard gets its share of them.
    mine = set(_deal(sorted(chosen, key=lambda f: f not in change.affected or bool(excuses[f])), request.shard))

    results, patches, bystanders = {}, [], []
    for file in filter(mine.__contains__, chosen):
        if not (outcome := excuses[file]):
            if file in change.affected:
                patches.append(linted.metadata[file])
            elif change.has_bystanders:  # a patch can break a test of code that it does not touch
                bystanders.append(linted.metadata[file])
        elif file in change.affected:
            results[file] = ProofResult(
                Proof.WAIVED if outcome.verdict is Verdict.WAIVED else Proof.NOT_RUN, outcome.reason
            )
    if patches or bystanders:
        if misplaced := misplaced_in_settings(project, inputs):
            results |= {patch.file: replace(misplaced) for patch in (*patches, *bystanders)}
        else:
            with open_bench(project, linted.trees, inputs, options, reporter, reuse=request.reuse) as bench:
                results |= prove(project, linted, inputs, bench, patches, bystanders)
                pin_changed = change.pin_changed or previous_pin(project) is not None
                mark_fixed_upstream(project, linted, options.target, results, pin_changed)
            _add_doubt_about_source(project, inputs, results.values(), reporter)
    return results, [file for file in chosen if file in mine and file not in results]


def _add_doubt_about_source(
    project: Project, inputs: Inputs, results: Iterable[ProofResult], reporter: Reporter
) -> None:
    """Where no test was seen to follow the tree under test, say if the build or the tests may not be reading it."""
    unshown = [result for result in results if result.verdict in (Proof.VACUOUS, Proof.FAILING, Proof.FEATURE)]
    if unshown and (doubt := doubt_about_source(project, inputs)):
        reporter.warn(doubt)
        for result in unshown:
            if result.verdict is not Proof.FEATURE:
                result.remedy = f"{doubt} Otherwise: {result.remedy}" if result.remedy else doubt
