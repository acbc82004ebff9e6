"""Plan the experiments that leave each patch out of the suite's run, and name their results."""

import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from patchq.config import Project
from patchq.errors import BuildError, PatchqError, listing
from patchq.gate.discover.names import Namer
from patchq.gate.discover.reach import Reach, is_c_family, reach_of
from patchq.gate.discover.report import Discovered, Row, some_of
from patchq.gate.lint import Linted
from patchq.gate.proofs import open_reducer, plan_absence
from patchq.gate.report.entries import describe_trials
from patchq.git import Git
from patchq.lab.bench import Bench
from patchq.lab.coverage import Coverage
from patchq.lab.experiment import Effect, Experiment, Role, Trial, conduct, effect_of
from patchq.lab.junit import shown_names
from patchq.lab.outcome import FAILURES, Cause, Outcome, against, with_evidence
from patchq.lab.output import is_test_material
from patchq.lab.rooms import Variant
from patchq.lab.run import Subject
from patchq.lab.trees import carry, copy_paths
from patchq.reporter import Reporter
from patchq.series.model import REGULAR, Blob
from patchq.treepath import show

MOST_RUN_ALONE = 100  # tests, to find those that come nearest, or those that end a suite's run
_NEAREST = 3
_MOST_DIFF_LINES = 10_000
_ENDS_ABRUPTLY = re.compile(rb"\b(_exit|_Exit|quick_exit|execl|execlp|execv|execvp|execve|kill|raise|EXPECT_DEATH) *\(")
_SPOILED = b"#error patchq took %s for a file that the build does not read\n"

# Runs a subject on the whole series with coverage, for these files.
Measure = Callable[[Subject, set[str]], tuple[Outcome, Coverage]]


def judge_absence(effect: Effect, without: Outcome, passing: Outcome) -> tuple[Row, str] | None:
    """Return a patch's row and the reason. None if the suite has run in full without it, and noticed nothing."""
    if effect.cause in FAILURES:
        return Row.FOUND, with_evidence(f"without it: {effect.reason}", effect.evidence)
    if effect.cause is Cause.NOT_BUILT:
        errors = [line for line in without.obstacles if "error" in line.lower() or "undefined" in line.lower()]
        error = next(iter(errors or without.obstacles), effect.reason)
        return Row.NEEDED, re.sub(r"^[^:]*/", "", " ".join(error.split()))  # without the folders of the lab
    if effect.cause is Cause.NOT_PREPARED:
        return Row.NEEDED, f"without it, {effect.reason}"
    if effect.cause is Cause.UNRELIABLE:
        return Row.CANNOT_TELL, f"the tests are unreliable: {effect.reason}"
    if effect.cause is Cause.NOT_RESTORED:
        return Row.CANNOT_TELL, f"the suite needs the later patches that depend on it: {effect.reason}"
    if effect.cause not in (Cause.PASSED, Cause.UNCOUNTED):
        return Row.CANNOT_TELL, f"without it, {effect.reason}"
    if cured := _named({*passing.failed} & {*without.passed}):
        return Row.CANNOT_TELL, f"{cured} failed with it and passed without it. See `patchq check --suite`"
    if red := _named({*without.failed} - {*passing.failed, *passing.unstarted}):
        return Row.CANNOT_TELL, f"without it, {red} failed, which the series removes or disables"
    if skipped := _named({*passing.passed} & {*without.skipped}):
        return Row.CANNOT_TELL, f"without it, {skipped} was skipped"
    if lost := _named({*passing.passed} - {*without.passed}):
        return Row.CANNOT_TELL, f"without it, {lost} did not run. List in `test.keep` the files that add such tests"
    return None


def _named(cases: set[str]) -> str:
    return some_of(list(shown_names(sorted(cases)).values())) if cases else ""


def _shown_paths(paths: set[bytes]) -> str:
    return some_of(sorted(map(show, paths)), 2)


def settled(experiment: Experiment) -> Experiment:
    """Return the experiment, or what it shows after all where the suite fails once the later patches are left out.

    Such tests are the later patches' own. The others can still show what this patch does.
    """
    if experiment.effect.cause is not Cause.NOT_RESTORED:
        return experiment
    fallback = experiment.fallback  # which lacks the later patches' tests too
    if fallback and fallback.effect.cause in (Cause.PASSED, Cause.UNCOUNTED, Cause.NOT_BUILT):
        return fallback
    put_back = experiment.runs[Role.PUT_BACK]
    if put_back.outcomes[0].passed:
        effect = effect_of(put_back, experiment.runs)
        if effect.cases or effect.cause is Cause.NOT_BUILT:
            return replace(experiment, effect=effect)
    return experiment


@dataclass
class _Patch:
    """What is known so far of one patch."""

    file: str
    reach: Reach
    row: tuple[Row, str] | None = None  # where the coverage does not decide
    cause: Cause = Cause.PASSED
    experiment: Experiment | None = None
    left_out: list[str] = field(default_factory=list)
    cases: list[str] = field(default_factory=list)  # that fail without it


class Search:
    """Finds the row of each of some patches."""

    def __init__(self, project: Project, linted: Linted, bench: Bench, measure: Measure, reporter: Reporter) -> None:
        self._linted = linted
        self._trees = linted.trees
        self._bench = bench
        self._measure = measure
        self._reporter = reporter
        self._reducer = open_reducer(project, linted)
        self._suite = Subject.of_suite(project)
        series = Variant(linted.trees.top, linted.files, "with the whole series")
        self._whole = Trial(Role.WITH, series, bench.baseline(series, self._suite))
        self.outcome = self._whole.run.outcomes[0]
        self._require_a_working_suite()
        self.namer = Namer(project, linted.trees, bench, series, self.outcome.passed)
        self.cases: dict[str, list[str]] = {}  # that fail without each patch

    def _require_a_working_suite(self) -> None:
        if misplaced := self._bench.misplaced():
            raise PatchqError(misplaced.reason, hint=misplaced.remedy)
        outcome = self.outcome
        hint = f"The whole log is {self._whole.run.log}."
        if outcome.cause is Cause.NOT_BUILT:
            raise BuildError("the series does not build:", detail=listing(outcome.obstacles, 40), hint=hint)
        # With failures that no case accounts for, the suite would fail in the same way without any patch.
        if outcome.cause is not Cause.PASSED and not (outcome.passed and (outcome.failed or outcome.unstarted)):
            hint += " If upstream builds its tests only on request, ask for them with `defines` under [targets.cpu]."
            raise PatchqError(f"the suite shows nothing with the whole series: {outcome.reason}", hint=hint)

    def rows(self, files: list[str]) -> list[Discovered]:
        store = self._trees.store
        layers = [self._trees.layers[self._trees.index(file)] for file in files]
        coverage = self._coverage(files)
        patches = [
            _Patch(layer.file.file, reach_of(store, self._trees.top, layer, self._kept(layer.file.file), coverage))
            for layer in layers
        ]
        for patch in patches:
            paths = self._paths(patch.file)
            if paths and paths == self._kept(patch.file):
                patch.row = Row.TESTS_ONLY, f"it changes nothing but paths in `test.keep`: {_shown_paths(paths)}"
                patch.cause = Cause.NOT_TRIED
        open_patches = [patch for patch in patches if not patch.row]
        together, quiet = self._plan_together(self._skippable(open_patches), coverage)
        self._try([patch for patch in open_patches if patch not in quiet], together)
        if together and self._judge(together):
            self._reporter.step("The suite does notice the patches that it seemed not to reach, so each is tried alone")
            self._try(quiet, None)
        self._name_the_tests_that_end_the_run(patches)
        self.cases = {patch.file: patch.cases for patch in patches if patch.row and patch.row[0] is Row.FOUND}
        nearest = self._nearest([patch for patch in patches if not patch.row and patch.reach.row()[0] is Row.REACHED])
        return [self._describe(patch, together, nearest.get(patch.file, [])) for patch in patches]

    def _paths(self, file: str) -> set[bytes]:
        layer = self._trees.layers[self._trees.index(file)]
        return set(self._trees.store.differences(layer.before, layer.after))

    def _kept(self, file: str) -> set[bytes]:
        return {path for path in self._paths(file) if self._reducer.keeps(os.fsdecode(path))}

    def _measured_paths(self) -> set[str]:
        """Return the files of the whole series, so that a run for some patches serves the next for others."""
        return {os.fsdecode(path) for file in self._linted.metadata for path in self._paths(file) - self._kept(file)}

    def _coverage(self, files: list[str]) -> Coverage:
        if not any(is_c_family(path) for file in files for path in self._paths(file) - self._kept(file)):
            return Coverage()
        measured, coverage = self._measure(self._suite, self._measured_paths())
        is_alike = set(measured.passed) >= set(self.outcome.passed) and measured.cause in (
            Cause.PASSED,
            self.outcome.cause,
        )
        if not is_alike and not coverage.doubt:
            coverage = replace(coverage, doubt=f"the suite does not pass with coverage: {measured.reason}")
        if coverage.doubt:
            self._reporter.warn(f"{coverage.doubt}. So more patches are tried, and more rows may be `cannot tell`.")
        return coverage

    def _skippable(self, patches: list[_Patch]) -> list[_Patch]:
        """Return the patches that no test can notice, and of which none could hide the absence of another."""
        quiet = [patch for patch in patches if patch.reach.is_quiet]
        if any(patch.reach.functions for patch in quiet) and self._has_tests_that_leave_no_counts():
            return [patch for patch in quiet if not patch.reach.functions]
        uses = Counter(function for patch in quiet for function in patch.reach.functions)
        return [patch for patch in quiet if all(uses[function] == 1 for function in patch.reach.functions)]

    def _has_tests_that_leave_no_counts(self) -> bool:
        """Whether a test's source has a call that ends its process before the counts are written."""
        listing = Git(self._trees.git_dir).run("ls-tree", "-r", "-z", "--name-only", self._trees.top).split(b"\0")
        store = self._trees.store
        for path in filter(is_c_family, listing):
            entry = store.leaf(self._trees.top, path)
            is_test = self._reducer.keeps(os.fsdecode(path)) or is_test_material(os.fsdecode(path))
            if entry and is_test and _ENDS_ABRUPTLY.search(store.data(entry[1])):
                return True
        return False

    def _plan_together(self, candidates: list[_Patch], coverage: Coverage) -> tuple[Experiment | None, list[_Patch]]:
        """Return one experiment that leaves out these patches, and those of them that it can.

        Coverage misses a test that reads a source, a process that is killed, and old code that does not compile.
        The files that the build seems not to read are spoiled too, as their old versions might agree with each other.
        """
        store = self._trees.store
        tree = self._trees.top
        quiet = []
        for patch in reversed(candidates):
            layer = self._trees.layers[self._trees.index(patch.file)]
            without = copy_paths(store, layer.before, layer.after, self._kept(patch.file))
            smaller = carry(store, layer.after, without, tree)
            if smaller and smaller != tree:
                tree = smaller
                quiet.append(patch)
        if len(quiet) < 2 or tree == self._trees.top:
            return None, []
        gone = {patch.file for patch in quiet}
        unread = {path for file in gone for path in self._paths(file) if os.fsdecode(path) in coverage.unread}
        tree = store.edit(tree, {path: store.add_blob(Blob(REGULAR, _SPOILED % path)) for path in unread})
        others = [file for file in self._linted.files if file.file not in gone]
        changed = Variant(tree, others, f"without the {len(quiet)} patches that it does not reach")
        return Experiment(self._suite, self._whole, changed, self._whole.variant), quiet

    def _try(self, patches: list[_Patch], also: Experiment | None) -> None:
        """Leave out each patch by itself."""
        for patch in patches:
            patch.experiment = self._plan(patch, self._suite, self._whole)
        experiments = [patch.experiment for patch in patches if patch.experiment]
        conduct(self._bench, [*experiments, also] if also else experiments, self._reporter)
        for patch in patches:
            if patch.experiment:
                patch.experiment = settled(patch.experiment)
                patch.row = self._judge(patch.experiment)
                patch.cause = patch.experiment.effect.cause
                patch.cases = patch.experiment.effect.cases
            else:
                patch.row = Row.CANNOT_TELL, "leaving it out changes nothing, as a later patch undoes it"
                patch.cause = Cause.NO_CHANGE

    def _plan(self, patch: _Patch, subject: Subject, whole: Trial) -> Experiment | None:
        reduced = self._reducer.leave_out(patch.file)
        if reduced.without == reduced.put_back:
            return None
        patch.left_out = reduced.dependents
        return plan_absence(self._trees, subject, whole, patch.file, reduced, called=patch.file)

    def _judge(self, experiment: Experiment) -> tuple[Row, str] | None:
        without = experiment.runs[Role.WITHOUT].outcomes[0]
        return judge_absence(experiment.effect, without, experiment.passing.run.outcomes[0])

    def _name_the_tests_that_end_the_run(self, patches: list[_Patch]) -> None:
        """Where a crash or a hang has left no report, run each test by itself without the patch."""
        unnamed = [patch for patch in patches if patch.row and patch.row[0] is Row.FOUND and not patch.cases]
        groups = self.namer.groups(MOST_RUN_ALONE) if unnamed else {}
        series = self._whole.variant
        values = [value for value in groups if self._bench.baseline(series, self.namer.subject(value)).passed]
        if not values:
            return
        subject = self.namer.subject(*values)
        whole = Trial(Role.WITH, series, self._bench.baseline(series, subject))
        experiments = [self._plan(patch, subject, whole) for patch in unnamed]
        conduct(self._bench, list(filter(None, experiments)), self._reporter)
        for patch, experiment in zip(unnamed, experiments, strict=True):
            if experiment and experiment.effect.cause in FAILURES:
                runs = [experiment.runs[role].outcomes for role in (Role.WITHOUT, Role.REPEAT)]
                for value, passing, *outcomes in zip(values, whole.run.outcomes, *runs, strict=False):
                    if all(against(outcome, passing).cause in FAILURES for outcome in outcomes):
                        patch.cases = patch.cases + (groups[value] if len(groups[value]) == 1 else outcomes[0].failed)

    def _nearest(self, patches: list[_Patch]) -> dict[str, list[str]]:
        """Return for each patch the tests that run most of its lines, and of those the ones that run least else."""
        groups = self.namer.groups(MOST_RUN_ALONE) if patches else {}
        names = shown_names(self.outcome.passed)
        paths = {path for patch in patches for path in patch.reach.paths}
        ran = {}
        for value, cases in groups.items():
            files = self._measure(self.namer.subject(value), paths)[1].files
            ran[names[cases[0]] if len(cases) == 1 else value] = files
        nearest = {}
        for patch in patches:
            scores = {name: patch.reach.nearness(files) for name, files in ran.items()}
            best = sorted((name for name in scores if scores[name][0]), key=lambda name: scores[name], reverse=True)
            nearest[patch.file] = best[:_NEAREST]
        return nearest

    def _describe(self, patch: _Patch, together: Experiment | None, nearest: list[str]) -> Discovered:
        verdict, reason = patch.row or patch.reach.row()
        names = shown_names(self.outcome.cases)
        tests = [names.get(case, case) for case in patch.cases] if verdict is Row.FOUND else []
        if tests:
            how = {Cause.CRASHED: ", with a crash", Cause.TIMED_OUT: ", with a time-out"}.get(patch.cause, "")
            reason = f"{some_of(tests)} {'fail' if len(tests) > 1 else 'fails'} without it{how}"
        if not patch.row and (kept := self._kept(patch.file)):
            reason += f"; `test.keep` kept its changes to {_shown_paths(kept)}"
        if nearest:
            reason += f"; nearest: {', '.join(nearest)}"
        if patch.left_out:
            reason += f"; left out with it: {some_of(patch.left_out)}"
        experiment = patch.experiment or (None if patch.row else together)
        return Discovered(
            file=patch.file,
            position=self._trees.index(patch.file) + 1,
            subject=self._linted.metadata[patch.file].subject,
            verdict=verdict,
            reason=reason,
            cause=patch.cause,
            tests=tests,
            nearest=nearest,
            left_out=patch.left_out,
            built_alone=bool(patch.experiment),
            lines=patch.reach.lines,
            runs=describe_trials(experiment.trials[:1]) if experiment else [],
            diff=listing(patch.reach.diff, _MOST_DIFF_LINES),
        )
