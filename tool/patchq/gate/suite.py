"""Compare upstream's own tests with the series and at the pin, and trace each one that got worse to its patch."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchq.build.options import Options
from patchq.config import Project
from patchq.gate.lint import Linted
from patchq.gate.report.model import SuiteTest, SuiteVerdict
from patchq.lab.bench import Bench, open_bench
from patchq.lab.cache import Run
from patchq.lab.experiment import trace
from patchq.lab.inputs import Inputs
from patchq.lab.junit import names_of, shown_names
from patchq.lab.leave_out import Reducer
from patchq.lab.misplaced import doubt_about_source, misplaced_in_settings
from patchq.lab.outcome import FAILURES, Cause, Evidence, Outcome, Verdict
from patchq.lab.rooms import Variant
from patchq.lab.run import Subject
from patchq.reporter import Reporter
from patchq.series.declarations import ChangedTest, read_changed_test
from patchq.stack.store.base_tree import import_upstream

WHOLE = "the suite as a whole"  # stands for a failure that no case of a report accounts for
_OVERLAYS = "the overlays"
_BATCH = 6  # runs of one tree, for a test that fails only sometimes
_FAILS_FAST = re.compile(r"(?<!no)-(stop-on-failure|bail)\b|(?<!no-)fail[-_]?fast")
_SYMPTOMS = {Cause.SKIPPED: "is skipped", Cause.NOT_FOUND: "is missing", Cause.NOT_STARTED: "cannot start"}


@dataclass(frozen=True)
class SuiteResult:
    tests: list[SuiteTest]  # those that got worse, or do not pass
    run: Run | None = None  # on the whole series
    cases: dict[str, str] = field(default_factory=dict)  # by the names that `tests` have


def fates(outcome: Outcome) -> dict[str, Cause]:
    """Return what became of each case in a run, and of the suite as a whole."""
    if outcome.cause in (Cause.NOT_BUILT, Cause.NOT_PREPARED):
        return {}
    found = dict.fromkeys(outcome.passed, Cause.PASSED) | dict.fromkeys(outcome.skipped, Cause.SKIPPED)
    found |= dict.fromkeys(outcome.failed, Cause.FAILED) | dict.fromkeys(outcome.unstarted, Cause.NOT_STARTED)
    is_unexplained = outcome.verdict is Verdict.FAILED and not outcome.failed and not outcome.unstarted
    if outcome.is_cut_short:
        return found | {WHOLE: Cause.CRASHED}
    is_idle = outcome.cause is Cause.SKIPPED and not outcome.cases
    if is_unexplained or is_idle:
        return found | {WHOLE: outcome.cause}
    return found | {WHOLE: Cause.PASSED}


def fate_of(case: str, known: dict[str, Cause]) -> Cause | None:
    """Return what became of a case, by a run's `fates`. None if the run ended too early to tell."""
    if case in known:
        return known[case]
    has_listed_cases = len(known) > 1 or known.get(WHOLE) in (Cause.PASSED, Cause.SKIPPED, Cause.NOT_FOUND)
    if has_listed_cases:
        return Cause.NOT_FOUND
    return None


def is_wrong(fate: Cause | None, *, must_pass: bool) -> bool | None:
    """Whether a fate counts against a tree. A test that does not pass at the pin may be skipped or removed."""
    if fate is None:
        return None
    if must_pass:
        return fate is not Cause.PASSED
    return fate in (*FAILURES, Cause.NOT_STARTED)


def severity(wrong: list[bool | None]) -> int:
    """Return 0 if a test went wrong in none of these runs, 2 if it did in all, and otherwise 1."""
    return any(wrong) + all(wrong)


def run_suite(
    project: Project, linted: Linted, inputs: Inputs, options: Options, reporter: Reporter, *, reuse: bool
) -> SuiteResult:
    if not linted.applies:
        return SuiteResult([_cannot_tell(Cause.NOT_TRIED, "the series does not apply")])
    misplaced = misplaced_in_settings(project, inputs, "suite")
    if misplaced:
        return SuiteResult([_cannot_tell(Cause.MISPLACED, f"{misplaced.reason}. {misplaced.remedy}")])
    doubt = doubt_about_source(project, inputs, "suite")
    if doubt:
        return SuiteResult([_cannot_tell(Cause.MISPLACED, doubt)])
    options = replace(options, components=(*options.components, *project.config.test.suite_components))
    pin = import_upstream(project, linted.trees.store, reporter)
    with open_bench(project, linted.trees, inputs, options, reporter, reuse=reuse) as bench:
        return SuiteComparison(bench, Subject.of_suite(project), linted, pin).compare()


def _cannot_tell(cause: Cause, reason: str) -> SuiteTest:
    return SuiteTest(WHOLE, SuiteVerdict.CANNOT_TELL, reason, cause=cause)


class SuiteComparison:
    """The suite on the trees from the bare pin, at position 0, to the whole series."""

    def __init__(self, bench: Bench, subject: Subject, linted: Linted, pin: str) -> None:
        self._bench = bench
        self._subject = subject
        self._linted = linted
        self._variants = [Variant(pin, [], "on the bare pin")]
        self._culprits = [""]  # what each position adds
        if pin != linted.trees.base:
            self._variants.append(Variant(linted.trees.base, [], "with the overlays alone"))
            self._culprits.append(_OVERLAYS)
        for count, layer in enumerate(linted.trees.layers, 1):
            if count < len(linted.files):
                label = f"with the series up to {layer.file.file}"
            else:
                label = "with the whole series"
            self._variants.append(Variant(layer.after, linted.files[:count], label))
            self._culprits.append(layer.file.file)
        self._start = 0  # the position that is compared with
        self._end = len(self._variants) - 1
        self._runs: dict[tuple[int, int], Run] = {}  # by position and repeat
        self._fates: dict[Path, dict[str, Cause]] = {}  # by a run's log

    def compare(self) -> SuiteResult:
        """Run the suite at the pin and with the series, and explain each test that does not pass."""
        before = self._baseline()
        run = self._run(self._end)
        outcome = run.outcomes[0]
        misplaced = self._bench.misplaced()
        if misplaced:
            return SuiteResult([_cannot_tell(Cause.MISPLACED, f"{misplaced.reason}. {misplaced.remedy}")], run)
        if not self._fates_in(run):
            return SuiteResult([_cannot_tell(outcome.cause, f"with the series, {outcome.reason}")], run)
        at_pin = before[0].outcomes[0]
        is_mended = run.passed and not outcome.cases and at_pin.cause in FAILURES  # and no report could say more
        if not _has_run(at_pin) and not is_mended:
            reason = (
                f"it does not run on the bare pin, so there is nothing to compare with: {at_pin.reason}. "
                "If a patch makes it run, give that one `Changes-Test: * (REASON)`"
            )
            return SuiteResult([_cannot_tell(Cause.FAILS_AT_PIN, reason)], run)

        passing = {case for own in before for case, fate in self._fates_in(own).items() if fate is Cause.PASSED}
        names = shown_names(dict.fromkeys([*outcome.cases, *at_pin.cases, *sorted(passing), WHOLE]))
        tests = [
            self._explain(case, name, len(before), must_pass=case in passing)
            for case, name in names.items()
            if is_wrong(fate_of(case, self._fates_in(run)), must_pass=case in passing)
        ]
        if not any(test.fails for test in tests) and not run.passed:
            if not outcome.passed:
                tests.append(_cannot_tell(outcome.cause, f"with the series no test passes: {outcome.reason}"))
            elif _FAILS_FAST.search(self._subject.command):
                tests.append(_cannot_tell(outcome.cause, "it stops at its first failure, so later tests have not run"))
            elif outcome.evidence is Evidence.PARTIAL:
                reason = "it fails, and only GoogleTest's cases are known. Have it write a report to `{junit}`"
                tests.append(_cannot_tell(outcome.cause, reason))
        return SuiteResult(tests, run, {name: case for case, name in names.items()})

    def _baseline(self) -> list[Run]:
        """Run the suite at the pin, and again if a test fails there. A patch may say that it makes the suite run."""
        run = self._run(0)
        if not _has_run(run.outcomes[0]):
            openers = (at for at in range(self._end + 1) if any(each.name == "*" for each in self._declarations(at)))
            self._start = next(openers, 0)
            run = self._run(self._start)
        if run.outcomes[0].failed:
            return [run, self._run(self._start, 1)]
        return [run]

    def _run(self, position: int, repeat: int = 0) -> Run:
        """Run the suite on a tree. The cache serves only a first pass: an old failure at the pin excuses nothing."""
        if (position, repeat) not in self._runs:
            variant = self._variants[position]
            if repeat:
                self._runs[position, repeat] = self._bench.run(variant, self._subject, f"suite {repeat}")
            else:
                self._runs[position, repeat] = self._bench.baseline(variant, self._subject)
        return self._runs[position, repeat]

    def _fates_in(self, run: Run) -> dict[str, Cause]:
        if run.log not in self._fates:
            self._fates[run.log] = fates(run.outcomes[0])
        return self._fates[run.log]

    def _explain(self, case: str, name: str, runs_at_pin: int, *, must_pass: bool) -> SuiteTest:
        """Return why a case goes wrong with the whole series."""

        def wrong(position: int, repeat: int) -> bool | None:
            return is_wrong(fate_of(case, self._fates_in(self._run(position, repeat))), must_pass=must_pass)

        def batch(position: int, number: int) -> list[bool | None]:
            return [wrong(position, number * _BATCH + repeat) for repeat in range(_BATCH)]

        fate = fate_of(case, self._fates_in(self._run(self._end))) or Cause.FAILED
        symptom = _SYMPTOMS.get(fate, "fails")
        at_pin = severity([wrong(self._start, repeat) for repeat in range(runs_at_pin)])
        if at_pin == 2 and case == WHOLE:
            reason = f"it fails at the pin too, and may hide more: {self._run(self._end).outcomes[0].reason}"
            return _cannot_tell(Cause.FAILS_AT_PIN, reason)
        if at_pin == 2:
            return SuiteTest(name, SuiteVerdict.UPSTREAM, "it fails at the pin too", cause=Cause.FAILS_AT_PIN)
        likely = {near for at in range(self._end + 1) if self._declared(at, case) for near in (at - 1, at)}
        found = None
        if at_pin == 0 and wrong(self._end, 1):
            found = trace(self._start, self._end, wrong, likely)
        if found:
            if self._declared(found[1], case) and not self._passes_without(found[1], case):
                # A later patch may have mended it, and a still later one broken it again.
                mended = next((at for at in range(self._end - 1, found[1], -1) if wrong(at, 0) is False), None)
                if mended is not None:
                    found = trace(mended, self._end, wrong)
            if found:
                return self._blame(case, name, found, fate, f"it {symptom}")

        # It goes wrong only sometimes. That is upstream's affair only if it does so at the pin too.
        with_series = batch(self._end, 0)
        at_pin = severity(batch(self._start, 0))
        if at_pin:
            self._bench.distrust(self._run(self._start, repeat) for repeat in range(2))
        if severity(with_series) <= at_pin:
            return SuiteTest(
                name, SuiteVerdict.UNRELIABLE, "it fails sometimes, at the pin too", cause=Cause.UNRELIABLE
            )

        def is_worse(position: int, number: int) -> bool | None:
            if wrong(position, 0) is None:
                return None
            return severity(batch(position, number)) > at_pin

        times = with_series.count(True)
        often = f"it {symptom} in {times} of {_BATCH} runs"
        if times > 1:
            found = trace(self._start, self._end, is_worse, likely, repeats=1)
            if found:
                return self._blame(case, name, found, Cause.UNRELIABLE, often)
        reason = f"{often} with the series and less often at the pin, and that cannot be traced to a patch"
        return SuiteTest(name, SuiteVerdict.CANNOT_TELL, reason, cause=Cause.UNRELIABLE)

    def _passes_without(self, position: int, case: str) -> bool:
        """Whether the patch at a position is the last, or a case passes in the series that lacks only that patch."""
        if position == self._end:
            return True
        depends = {file: self._linted.depends(file) for file in self._linted.metadata}
        file = self._culprits[position]
        reduced = Reducer(self._linted.trees, depends, keep=lambda _: False).leave_out(file)
        if reduced.dependents:  # any of which may be the one that mends the test
            return False
        others = [other for other in self._linted.files if other.file != file]
        run = self._bench.baseline(Variant(reduced.without, others, f"without {file}"), self._subject)
        return self._fates_in(run).get(case) is Cause.PASSED

    def _blame(self, case: str, name: str, found: tuple[int, int], cause: Cause, symptom: str) -> SuiteTest:
        good, bad = found
        culprits = self._culprits[good + 1 : bad + 1]
        patches = [culprit for culprit in culprits if culprit != _OVERLAYS]
        if len(culprits) > 1:
            reason = f"{symptom} from one of {', '.join(culprits)} on; the suite does not run between them"
            return SuiteTest(name, SuiteVerdict.BROKEN, reason, patches, cause)
        declared = self._declared(bad, case)
        if declared:
            reason = f"{culprits[0]} changes it on purpose: {declared}"
            return SuiteTest(name, SuiteVerdict.DECLARED, reason, patches, cause)
        return SuiteTest(name, SuiteVerdict.BROKEN, f"{symptom} from {culprits[0]} on", patches, cause)

    def _declarations(self, position: int) -> list[ChangedTest]:
        patch = self._linted.metadata.get(self._culprits[position])
        if not patch:
            return []
        return list(filter(None, map(read_changed_test, patch.changes_tests)))

    def _declared(self, position: int, case: str) -> str:
        """Return the reason for which the patch at a position says that it changes a test, or ""."""
        changes = []
        if case != WHOLE:
            changes = self._declarations(position)
        return next((change.reason for change in changes if change.covers(names_of(case))), "")


def _has_run(outcome: Outcome) -> bool:
    """Whether a run tells which tests pass."""
    return outcome.cause is Cause.PASSED or bool(outcome.passed or outcome.failed)
