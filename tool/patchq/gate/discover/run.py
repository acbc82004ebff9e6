"""`discover` from start to end: choose the patches, find their rows, and record the tests that were found."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from patchq.build.options import Options
from patchq.build.toolchain.tools import lack_of_device
from patchq.config import Project
from patchq.errors import MachineError, PatchqError, UsageError, listing
from patchq.gate.check import describe_options
from patchq.gate.discover.record import Recorder, ready_to_write
from patchq.gate.discover.report import Discovery
from patchq.gate.discover.rows import Search
from patchq.gate.lint import Linted, lint
from patchq.gate.report.model import build_label
from patchq.gate.selection import deal, expected_cost, require_known_options, require_suite
from patchq.lab.bench import Bench, open_bench
from patchq.lab.coverage import Coverage, measure
from patchq.lab.inputs import Inputs
from patchq.lab.junit import shown_names
from patchq.lab.misplaced import doubt_about_source, misplaced_in_settings
from patchq.lab.outcome import Cause, Outcome
from patchq.lab.rooms import Variant
from patchq.lab.run import Subject
from patchq.reporter import Reporter
from patchq.series.folder import select


@dataclass(frozen=True)
class Inquiry:
    references: tuple[str, ...] = ()
    write: bool = False
    shard: tuple[int, int] = (1, 1)
    reuse: bool = True
    outputs: tuple[Path, ...] = ()  # the reports to be written, which are no input of any test


def discover(project: Project, inquiry: Inquiry, options: Options, reporter: Reporter) -> Discovery:
    if inquiry.write:
        project = ready_to_write(project, options, reporter)
    config = project.config
    options = replace(options, components=(*options.components, *config.test.suite_components))
    require_known_options(config, options)
    require_suite(config)
    if lack := lack_of_device(project, options):
        raise MachineError(f"the suite would show nothing: {lack}")

    linted = lint(project, reporter, reuse=inquiry.reuse)
    _require_a_series(linted)
    named = {select(linted.files, reference).file for reference in inquiry.references}
    chosen = [file.file for file in linted.files if file.file in named or not named]
    mine = deal({file: expected_cost(project, linted, file, with_hunks=False) for file in chosen}, inquiry.shard)
    inputs = Inputs(project, linted.metadata.values(), inquiry.outputs)
    _require_the_tree_under_test(project, inputs)
    discovery = Discovery(
        target=build_label(options.target, sorted(set(options.components)), describe_options(options)),
        upstream=config.upstream.commit,
        tree=linted.trees.top,
        shard=list(inquiry.shard),
        passed=0,
        failing=[],
        patches=[],
        chosen=chosen,
        fingerprints=inputs.fingerprints(linted.metadata.values()),
        proof_options=_proof_options(options, config.test.suite_components),
    )
    if not mine:
        return discovery

    series = Variant(linted.trees.top, linted.files, "with coverage")
    with ExitStack() as stack:

        @cache
        def bench(*, coverage: bool) -> Bench:
            own = replace(options, coverage=coverage)
            return stack.enter_context(open_bench(project, linted.trees, inputs, own, reporter, reuse=inquiry.reuse))

        def with_coverage(subject: Subject, paths: set[str]) -> tuple[Outcome, Coverage]:
            try:
                return measure(bench(coverage=True), series, subject, paths)
            except MachineError as error:  # as where the compiler lacks its library for coverage
                return Outcome(Cause.NOT_BUILT), Coverage(doubt=f"with coverage, {error.message.rstrip(':')}")

        search = Search(project, linted, bench(coverage=False), with_coverage, reporter)
        patches = search.rows([file for file in chosen if file in mine])
        if inquiry.write:
            recorder = Recorder(project, linted, inputs, options, reporter)
            patches = recorder.prove(bench(coverage=False), search, patches)
    linted.trees.memo.save()
    if inquiry.write:
        recorder.write(patches)
    outcome = search.outcome
    names = shown_names(outcome.cases)
    failing = [names[case] for case in (*outcome.failed, *outcome.unstarted)]
    return replace(discovery, passed=len(outcome.passed), failing=failing, patches=patches)


def _proof_options(options: Options, implied: list[str]) -> list[str]:
    words = [] if options.target == "cpu" else ["--target", options.target]
    for component in sorted(set(options.components) - set(implied)):
        words += ["--with", component]
    return words


def _require_a_series(linted: Linted) -> None:
    if not linted.applies:
        errors = [finding for finding in linted.findings if finding.level == "error" and finding.rule != "no-test"]
        detail = listing(f"{finding.file}:{finding.line}: {finding.message}" for finding in errors)
        raise PatchqError("the series does not apply:", detail=detail, hint="`patchq check` says how to mend that.")


def _require_the_tree_under_test(project: Project, inputs: Inputs) -> None:
    """Refuse a build or a suite that reads the work tree, as it would notice no patch."""
    if misplaced := misplaced_in_settings(project, inputs, "suite"):
        raise UsageError(misplaced.reason, hint=misplaced.remedy)
    if doubt := doubt_about_source(project, inputs, "suite"):
        raise UsageError("the suite may not run on the tree under test", hint=doubt)
