"""`discover --write`: record in patchq.toml the tests by which the gate then proves each patch that was found."""

from dataclasses import replace

from patchq.build.options import Options
from patchq.config import FILE_NAME, Project, parse_project
from patchq.config.rewrite import Settings
from patchq.errors import UsageError, WouldLoseWorkError
from patchq.gate.check import describe_options
from patchq.gate.discover.report import Discovered, Row
from patchq.gate.discover.rows import Search
from patchq.gate.lint import Linted, lint_patches
from patchq.gate.proofs import Proof, prove
from patchq.gate.selection import require_test_command, unmet_needs
from patchq.lab.bench import Bench
from patchq.lab.inputs import Inputs
from patchq.lab.misplaced import misplaced_in_settings
from patchq.readings import read_input
from patchq.reporter import Reporter
from patchq.series.folder import read_series, select
from patchq.stack.replay.conflict import refuse_conflict
from patchq.stack.transaction.step import Step
from patchq.stack.transaction.transaction import transaction
from patchq.stack.writeback.project_file import with_data

_MOST_TESTS = 10  # for one patch, as each costs every proof four runs


def ready_to_write(project: Project, options: Options, reporter: Reporter) -> Project:
    """Refuse now what could not be recorded after the builds. Return the project, with any cut-off step finished."""
    if given := describe_options(options):
        raise UsageError(
            f"--write cannot record that a proof needs `{min(given)}`",
            hint=f"Put the build's options into a target of {FILE_NAME}, and pass `--target`.",
        )
    with transaction(project, reporter) as change:
        refuse_conflict(change.worktree)
        require_test_command(change.project.config)
        return change.project


class Recorder:
    """Proves the found patches with patchq.toml as it would become, and then records those that are proven."""

    def __init__(self, project: Project, linted: Linted, inputs: Inputs, options: Options, reporter: Reporter) -> None:
        self._project = project
        self._linted = linted
        self._inputs = inputs
        self._options = options
        self._reporter = reporter

    def prove(self, bench: Bench, search: Search, patches: list[Discovered]) -> list[Discovered]:
        """Return the patches with the values to record for each, or with the reason why there are none."""
        tests = {}
        refused = {}
        for patch in patches:
            if patch.verdict is not Row.FOUND:
                continue
            refused[patch.file] = self._obstacle(patch.file)
            if not refused[patch.file]:
                values = filter(None, map(search.namer.passing_value_of, search.cases[patch.file][:_MOST_TESTS]))
                tests[patch.file] = list(dict.fromkeys(values))
                if not tests[patch.file]:
                    refused[patch.file] = (
                        "neither `test.command` nor `test.suite_test` runs one of these tests by itself"
                    )
                    del tests[patch.file]
        refused |= self._unproven(bench, tests) if tests else {}
        return [
            replace(patch, not_written=refused[patch.file])
            if refused.get(patch.file)
            else replace(patch, written=tests.get(patch.file, []))
            for patch in patches
        ]

    def write(self, patches: list[Discovered]) -> None:
        tests = {patch.file: patch.written for patch in patches if patch.written}
        if not tests:
            return
        with transaction(self._project, self._reporter) as change:
            refuse_conflict(change.worktree)
            if change.project != self._project or read_series(change.project) != self._linted.files:
                raise WouldLoseWorkError(
                    f"{FILE_NAME} or the series has changed since the tests ran, so nothing is recorded",
                    hint="Run the command again.",
                )
            contents = with_data(self._project.root / FILE_NAME, self._settings_with(tests))
            change.commit(Step("discover --write", None, None), contents)

    def _obstacle(self, file: str) -> str:
        patch = self._linted.metadata[file]
        if patch.tests or patch.waiver:
            return "it has a `Test:` value already"
        if misplaced := misplaced_in_settings(self._project, self._inputs):
            return misplaced.reason
        unmet = unmet_needs(patch, self._project.config, self._options)
        return f"it {unmet}" if unmet else ""

    def _unproven(self, bench: Bench, tests: dict[str, list[str]]) -> dict[str, str]:
        """Do what `check --prove` will do. Return each patch that it would not prove, with the reason."""
        project = parse_project(self._project.root, self._settings_with(tests))
        linted = lint_patches(project, self._linted.files, self._reporter)
        errors = [finding for finding in linted.findings if finding.level == "error" and finding.file in tests]
        reasons = {finding.file: f"`check` would say: {finding.message}" for finding in errors}
        patches = [linted.metadata[file] for file in tests if file not in reasons]
        for file, result in prove(project, linted, bench, patches, []).items():
            if result.verdict is not Proof.PROVEN:
                reasons[file] = f"`check --prove` would say {result.verdict}: {result.reason}"
        return reasons

    def _settings_with(self, tests: dict[str, list[str]]) -> bytes:
        settings = Settings(read_input(self._project.root / FILE_NAME))
        built = [*self._options.components]
        if self._options.target != "cpu":
            built.append(self._options.target)
        for file, values in tests.items():
            needs = self._linted.metadata[file].needs
            missing = [name for name in dict.fromkeys(built) if name not in needs]
            settings.set_for_patch(self._reference(file), {"tests": values, "needs": missing and [*needs, *missing]})
        return settings.data

    def _reference(self, file: str) -> str:
        """Return the name of the patch's table: the one that it has, or else one that outlasts a new number."""
        patch = select(self._linted.files, file)
        names = [*self._project.config.patches, patch.name, patch.stem]
        return next((name for name in names if self._linted.select(name) == [patch]), file)
