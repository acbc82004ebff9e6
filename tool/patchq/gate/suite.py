"""Run upstream's own tests on the patched tree, and find the patch that breaks each one that fails."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from patchq.build.options import Options
from patchq.config import Project
from patchq.config.gate import PatchSettings
from patchq.gate.lint import Linted
from patchq.gate.report.model import SuiteTest, SuiteVerdict
from patchq.lab.bench import Bench, open_bench
from patchq.lab.cache import Run
from patchq.lab.inputs import Inputs
from patchq.lab.misplaced import doubt_about_source, misplaced_in_build, misplaced_in_settings
from patchq.lab.outcome import Verdict
from patchq.lab.rooms import Variant
from patchq.reporter import Reporter
from patchq.series.declarations import read_changed_test
from patchq.series.metadata import describe
from patchq.series.model import Author, Commit, Patch
from patchq.stack.store.base_tree import import_upstream

_WHOLE = "the suite as a whole"  # stands for a failure that no JUnit case accounts for
_OVERLAYS = "the overlays"
_REPEATS = 2  # on each side of the patch that is blamed
# The bench runs the suite as it runs a patch's one test.
_AS_A_PATCH = describe(Patch("upstream's suite", (Commit(Author(), "", ()),)), PatchSettings(tests="suite"))


@dataclass(frozen=True)
class SuiteResult:
    tests: list[SuiteTest]  # those that did not pass
    run: Run | None = None  # on the whole series


def run_suite(
    project: Project, linted: Linted, options: Options, reporter: Reporter, *, outputs: Iterable[Path], reuse: bool
) -> SuiteResult:
    """Run the suite, and explain each failure. `outputs` are the reports to be written, which are no input."""
    if not linted.applies:
        return _cannot_tell("the series does not apply")
    settings = replace(project.config.test, command=project.config.test.suite)
    project = Project(project.root, replace(project.config, test=settings))
    inputs = Inputs(project, [replace(patch, tests=()) for patch in linted.metadata.values()], outputs)
    if misplaced := misplaced_in_settings(project, inputs):
        return _cannot_tell(f"{misplaced.reason}. {misplaced.remedy}")
    if doubt := doubt_about_source(project, inputs):
        return _cannot_tell(doubt)
    options = replace(options, components=(*options.components, *settings.suite_components))
    with open_bench(project, linted.trees, inputs, options, reporter, reuse=reuse) as bench:
        search = _Prefixes(bench, linted, import_upstream(project, linted.trees.store, reporter))
        run, room = search.run(-1), bench.rooms.first
        if room.has_built and (misplaced := misplaced_in_build(room.workspace, inputs)):
            bench.distrust([run])
            return _cannot_tell(f"{misplaced.reason}. {misplaced.remedy}", run)
        if not run.is_built or run.outcomes[0].verdict is Verdict.NOT_RUN:
            return _cannot_tell(f"with the series, {run.outcomes[0].reason}", run)
        source = os.path.relpath(room.workspace.source.path, project.root)
        return SuiteResult([search.explain(case, _short_name(case, source)) for case in _failures(run)], run)


def _cannot_tell(reason: str, run: Run | None = None) -> SuiteResult:
    return SuiteResult([SuiteTest(_WHOLE, SuiteVerdict.CANNOT_TELL, reason)], run)


def _short_name(case: str, source: str) -> str:
    """Return a case's name without the tree's path, which pytest may put in front, and without ctest's repetition."""
    group, _, name = case.partition("::")
    group, name = (part.rpartition(source.replace("/", ".") + ".")[2] for part in (group, name))
    return f"{group}::{name}" if group and name and group != name else group or name


def _failures(run: Run) -> list[str]:
    outcome = run.outcomes[0]
    named = list(dict.fromkeys(outcome.failed + outcome.unstarted))
    return named or ([_WHOLE] if outcome.verdict is Verdict.FAILED else [])


def _ran_tests(run: Run) -> bool:
    """Whether the suite got to its end, so that a case which it does not list does not exist."""
    outcome = run.outcomes[0]
    return run.passed or bool(outcome.failed or (outcome.unstarted and outcome.passed))


def _fails(case: str, run: Run) -> bool | None:
    """Whether a case fails in a run, or None if the run does not tell."""
    if not run.is_built:
        return None
    if case in _failures(run):
        return True
    return False if case in run.outcomes[0].passed or _ran_tests(run) else None


class _Prefixes:
    """The trees from the bare pin, at position 0, to the whole series."""

    def __init__(self, bench: Bench, linted: Linted, pin: str) -> None:
        self._bench, self._linted = bench, linted
        self._variants, self._causes = [Variant(pin, [], "on the bare pin")], [""]
        if pin != linted.trees.base:
            self._variants.append(Variant(linted.trees.base, [], "with the overlays alone"))
            self._causes.append(_OVERLAYS)
        for count, layer in enumerate(linted.trees.layers, 1):
            label = (
                "with the whole series" if count == len(linted.files) else f"with the series up to {layer.file.file}"
            )
            self._variants.append(Variant(layer.after, linted.files[:count], label))
            self._causes.append(layer.file.file)

    def run(self, position: int, repeat: int = 0) -> Run:
        """Run the suite on a tree. Passes are cached, and so are the pin's failures."""
        variant, occasion = self._variants[position], f"suite {repeat}"
        run = self._bench.recall(variant, _AS_A_PATCH, occasion) or self._bench.run(variant, _AS_A_PATCH, occasion)
        if run.passed or (variant.tree == self._variants[0].tree and _ran_tests(run)):
            self._bench.keep([run])
        return run

    def explain(self, case: str, name: str) -> SuiteTest:
        """Return why a case fails with the whole series."""
        sometimes = SuiteTest(name, SuiteVerdict.UNRELIABLE, "it fails only sometimes")
        if _fails(case, self.run(-1, 1)) is False:
            return sometimes
        at_pin = _fails(case, self.run(0))
        if at_pin is None or (at_pin and not _ran_tests(self.run(-1))):
            reason = f"it fails, and the bare pin does not tell why: {self.run(0).outcomes[0].reason}"
            return SuiteTest(name, SuiteVerdict.CANNOT_TELL, reason)
        if at_pin:
            is_steady = _fails(case, self.run(0, 1))
            return SuiteTest(name, SuiteVerdict.UPSTREAM, "it fails at the pin too") if is_steady else sometimes

        good, bad = self._bisect(case, name)
        repeats = [(position, repeat) for position in (bad, good) for repeat in range(2, 2 + _REPEATS)]
        if any(_fails(case, self.run(position, repeat)) != (position == bad) for position, repeat in repeats):
            return sometimes
        causes = self._causes[good + 1 : bad + 1]
        patches = [cause for cause in causes if cause != _OVERLAYS]
        if len(causes) > 1:
            reason = f"one of {', '.join(causes)} breaks it; the suite does not run between them"
            return SuiteTest(name, SuiteVerdict.BROKEN, reason, patches)
        if declared := self._declared(bad, name):
            return SuiteTest(name, SuiteVerdict.DECLARED, f"{causes[0]} changes it on purpose: {declared}", patches)
        return SuiteTest(name, SuiteVerdict.BROKEN, f"it fails from {causes[0]} on", patches)

    def _bisect(self, case: str, name: str) -> tuple[int, int]:
        """Return the last position known to be good, and the first known to be bad."""
        good, bad = 0, len(self._variants) - 1
        untried = set(range(1, bad))
        likely = {near for at in range(bad + 1) if self._declared(at, name) for near in (at - 1, at)}
        while between := [position for position in untried if good < position < bad]:
            position = min(between, key=lambda at: (at not in likely, abs(2 * at - good - bad), at))
            untried.remove(position)
            if (fails := _fails(case, self.run(position))) is not None:
                good, bad = (good, position) if fails else (position, bad)
        return good, bad

    def _declared(self, position: int, name: str) -> str:
        """Return the reason for which the patch at a position says that it changes a test, or ""."""
        patch = self._linted.metadata.get(self._causes[position])
        changes = filter(None, map(read_changed_test, patch.changes_tests if patch and name != _WHOLE else ()))
        return next((change.reason for change in changes if change.covers(name)), "")
