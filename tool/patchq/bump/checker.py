"""Check the series at one of upstream's commits: whole, or by the cheapest step that shows a given fault."""

import re
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchq.build.diagnose import error_lines
from patchq.build.options import Options
from patchq.bump.candidates import Candidate, Candidates
from patchq.bump.evidence import objection_to
from patchq.bump.model import Fault, FaultKind
from patchq.errors import UsageError
from patchq.gate.proofs import Proof, ProofResult, prove
from patchq.gate.report.model import SuiteVerdict
from patchq.gate.selection import excuse
from patchq.gate.suite import WHOLE, SuiteComparison, SuiteResult, fate_of, fates
from patchq.lab.bench import Bench, open_bench
from patchq.lab.cache import Run
from patchq.lab.experiment import Role
from patchq.lab.inputs import Inputs
from patchq.lab.misplaced import Misplaced, doubt_about_source, misplaced_in_settings
from patchq.lab.outcome import FAILURES, Cause, Outcome, against, combine
from patchq.lab.rooms import Variant
from patchq.lab.run import Subject
from patchq.reporter import Reporter
from patchq.series.metadata import Metadata
from patchq.stack.store.base_tree import import_upstream

# What changes in an error from one commit or build to the next: positions, ids and temporary names.
_INCIDENTAL = re.compile(r"(?<=[:(]) ?\d+(?=[:),])|\bline \d+|\b0x[0-9a-f]+|\b[0-9a-f]{7,}\b|/tmp/\S+")
_ABOUT_A_NAME = re.compile(r"(error\b|undefined reference).*[`'\"\u2018]\w\w", re.IGNORECASE)


@dataclass
class Held:
    """A candidate at which all holds."""

    candidate: Candidate
    tests: dict[str, Outcome] = field(default_factory=dict)  # by the patches' old names
    suite: SuiteResult | None = None
    proofs: dict[str, ProofResult] = field(default_factory=dict)  # by their new names


class Checker:
    """One bench is open at a time, as the pin is part of a build. `close` caches what it has found."""

    def __init__(self, candidates: Candidates, options: Options, outputs: Iterable[Path], reporter: Reporter) -> None:
        self.candidates = candidates
        self._project = candidates.project
        self._options = options
        self._reporter = reporter
        self._inputs = Inputs(self._project, candidates.patches.values(), outputs)
        self._open = ExitStack()
        self._bench: tuple[Candidate, Options, Bench] | None = None
        self._probes: list[Run] = []
        self._refuse(misplaced_in_settings(self._project, self._inputs))

    def close(self) -> None:
        self._bench = None
        self._open.close()

    def whole(self, position: int, *, with_suite: bool = True) -> Held | Fault:
        """Merge, build, run the tests and the suite, and weigh each resolution. One that is refused gives way."""
        self._reporter.step(f"Checking {self.candidates.line.label(position)}")
        while True:
            candidate = self.candidates.at(position)
            if isinstance(candidate, Fault):
                return candidate
            held = Held(candidate)
            fault = self._build(candidate) or self._test(held)
            if not fault and with_suite and self._project.config.test.suite:
                fault = self._compare_suite(held)
            if fault:
                return fault
            if self._resolutions_stand(held):
                return held

    def prove_all(self, held: Held) -> Fault | None:
        """Prove each patch, to find those that upstream has fixed. A test that now fails in a control is a fault."""
        candidate = held.candidate
        held.proofs |= self._prove(candidate, candidate.names.values())
        for old, new in candidate.names.items():
            for trial in held.proofs[new].trials if new in held.proofs else ():
                if trial.role is Role.WITH_AGAIN and not trial.run.passed and held.tests[old].cause is Cause.PASSED:
                    return _test_faults(self.candidates.patches[old], trial.run)[0]

        vacuous = [old for old, new in candidate.names.items() if _has_verdict(held.proofs.get(new), Proof.VACUOUS)]
        at_pin = self._prove(self._pin(), vacuous)
        for old in vacuous:
            result = held.proofs[candidate.names[old]]
            passes_without = any(trial.role is Role.WITHOUT and trial.run.passed for trial in result.trials)
            result.fixed_upstream = passes_without and _has_verdict(at_pin.get(old), Proof.PROVEN)
        unshown = [result for result in held.proofs.values() if result.verdict in (Proof.VACUOUS, Proof.FEATURE)]
        if not all(result.fixed_upstream for result in unshown):
            self._refuse_doubt("command")
        return None

    def look_for(self, sought: Fault, position: int, repeat: int) -> Fault | None:
        """Return `sought` if the position has it, None if it is seen not to, and otherwise the fault that hides it."""
        if not repeat:
            self._reporter.step(f"Trying {self.candidates.line.label(position)}")
        candidate = self.candidates.at(position)
        if isinstance(candidate, Fault):
            return candidate
        if sought.kind is FaultKind.SUITE:
            return self._look_in_suite(sought, candidate, repeat)
        if sought.kind is FaultKind.BUILD:
            run = self._probe(candidate, Subject.of_build(), repeat)
            errors = map(_essence, error_lines(run.outcomes[0].obstacles) or [""])
            return sought if not run.passed and _essence(sought.error) in errors else _build_fault(run)

        patch = replace(self.candidates.patches[sought.patch], tests=(sought.test,))
        run = self._probe(candidate, Subject.of_patch(self._project, patch), repeat)
        outcome = run.outcomes[0]
        if run.passed or sought.case in outcome.passed:
            return None
        seen = _test_faults(patch, run)[0]
        is_alike = sought.case in outcome.failed if sought.case else seen.cause is sought.cause
        return sought if is_alike else seen

    def distrust_probes(self) -> None:
        self._bench_at(self._pin()).distrust(self._probes)

    def _pin(self) -> Candidate:
        candidate = self.candidates.at(0)
        assert isinstance(candidate, Candidate)
        return candidate

    def _bench_at(self, candidate: Candidate, *, for_suite: bool = False) -> Bench:
        options = self._options
        if for_suite:
            options = replace(options, components=(*options.components, *self._project.config.test.suite_components))
        if not (self._bench and self._bench[0] is candidate and self._bench[1] == options):
            self.close()
            opening = open_bench(candidate.project, candidate.linted.trees, self._inputs, options, self._reporter)
            self._bench = candidate, options, self._open.enter_context(opening)
        return self._bench[2]

    def _variant(self, candidate: Candidate) -> Variant:
        label = f"at {self.candidates.line.label(candidate.position)}"
        return Variant(candidate.linted.trees.top, candidate.linted.files, label)

    def _baseline(self, candidate: Candidate, subject: Subject, *, for_suite: bool = False) -> Run:
        bench = self._bench_at(candidate, for_suite=for_suite)
        run = bench.baseline(self._variant(candidate), subject)
        self._refuse(bench.misplaced())
        return run

    def _probe(self, candidate: Candidate, subject: Subject, repeat: int, variant: Variant | None = None) -> Run:
        """Run a step of a search. Its failure is cached too, as no repeat is, and no blame goes without repeats."""
        bench = self._bench_at(candidate, for_suite=subject == Subject.of_suite(self._project))
        variant = variant or self._variant(candidate)
        if repeat:
            bench.rooms.best_for(variant).forget_failure()
            return bench.run(replace(variant, label=f"{variant.label}, again"), subject, f"repeat {repeat}")
        run = bench.recall(variant, subject, "search") or bench.run(variant, subject, "search")
        bench.keep([run])
        self._probes.append(run)
        return run

    def _build(self, candidate: Candidate) -> Fault | None:
        build = self._project.config.build
        if not (build.project or build.command):
            return None
        return _build_fault(self._baseline(candidate, Subject.of_build()))

    def _test(self, held: Held) -> Fault | None:
        """Run each patch's tests, also those of a patch that upstream has taken."""
        config = self._project.config
        for patch in self.candidates.patches.values() if config.test.command else ():
            excused = excuse(patch, config, self._options)
            if excused:
                held.tests[patch.file] = excused
                continue
            subject = Subject.of_patch(self._project, patch)
            run = self._baseline(held.candidate, subject)
            held.tests[patch.file] = combine(run.outcomes)
            for fault in _test_faults(patch, run):
                if fault.cause is not Cause.SKIPPED:
                    return fault
                # A test that needs a device is skipped at the pin too. One that upstream has turned off is not.
                at_pin = _test_faults(patch, self._baseline(self._pin(), subject))
                if not any(other.test == fault.test and other.cause is Cause.SKIPPED for other in at_pin):
                    return fault
        return None

    def _compare_suite(self, held: Held) -> Fault | None:
        """Judge as the gate does. A test that upstream itself breaks counts too, if it passes at the pin."""
        self._refuse(misplaced_in_settings(self._project, self._inputs, "suite"))
        self._refuse_doubt("suite")
        candidate = held.candidate
        subject = Subject.of_suite(self._project)
        bench = self._bench_at(candidate, for_suite=True)
        result = SuiteComparison(bench, subject, candidate.linted, self._bare(candidate).tree).compare()
        self._refuse(bench.misplaced())
        held.suite = result
        assert result.run
        failing = [test for test in result.tests if test.fails]
        if not failing and (upstreams := [test for test in result.tests if test.verdict == SuiteVerdict.UPSTREAM]):
            at_pin = self._baseline(self._pin(), subject, for_suite=True).outcomes[0]
            reason = "it fails without the series too, and passes at the pin"
            failing = [replace(test, reason=reason) for test in upstreams if result.cases[test.name] in at_pin.passed]
        if not failing:
            return None
        test = failing[0]
        case = result.cases.get(test.name, WHOLE)
        cause = _manner(fate_of(case, fates(result.run.outcomes[0])) or test.cause)
        old_names = [old for old, new in candidate.names.items() if [new] == test.patches]
        reason = test.reason
        if case == WHOLE and test.verdict == SuiteVerdict.CANNOT_TELL and not result.run.passed:
            reason = result.run.outcomes[0].reason
        fault = Fault(FaultKind.SUITE, reason, "".join(old_names), test.name, case, cause, log=result.run.log)
        return _build_fault(result.run) or fault

    def _bare(self, candidate: Candidate) -> Variant:
        tree = import_upstream(candidate.project, candidate.linted.trees.store, self._reporter)
        return Variant(tree, [], f"at {self.candidates.line.label(candidate.position)}, without the series")

    def _look_in_suite(self, sought: Fault, candidate: Candidate, repeat: int) -> Fault | None:
        subject = Subject.of_suite(self._project)
        run = self._probe(candidate, subject, repeat)
        outcome = run.outcomes[0]
        fate = fate_of(sought.case, fates(outcome))
        if fate is None:
            return _build_fault(run) or Fault(FaultKind.SUITE, outcome.reason, test=WHOLE, cause=outcome.cause)
        if _manner(fate) is not sought.cause or fate is Cause.PASSED:
            return None
        if fate in (Cause.NOT_FOUND, Cause.SKIPPED) and sought.case != WHOLE:  # upstream may not have it yet
            bare = self._probe(candidate, subject, repeat, self._bare(candidate))
            return sought if sought.case in bare.outcomes[0].passed else None
        return sought

    def _resolutions_stand(self, held: Held) -> bool:
        """Whether there is evidence for each resolution. The first that lacks it is refused."""
        candidate = held.candidate
        for attempt in candidate.attempts:
            file = candidate.names[attempt.pick.file]
            held.proofs |= self._prove(candidate, [file])
            extras = self.candidates.scope_of(attempt).extras
            objection = objection_to(attempt, extras, held.proofs[file], candidate, self._bench_at(candidate))
            if objection:
                self.candidates.refuse(attempt, objection, range(candidate.position, candidate.position + 1))
                return False
        return True

    def _prove(self, candidate: Candidate, files: Iterable[str]) -> dict[str, ProofResult]:
        patches = [candidate.linted.metadata[file] for file in files]
        patches = [patch for patch in patches if not excuse(patch, candidate.project.config, self._options)]
        return prove(candidate.project, candidate.linted, self._bench_at(candidate), patches, []) if patches else {}

    def _refuse_doubt(self, key: str) -> None:
        if doubt := doubt_about_source(self._project, self._inputs, key):
            raise UsageError("a pass would show nothing about the new upstream", hint=doubt)

    def _refuse(self, misplaced: Misplaced | None) -> None:
        if misplaced:
            raise UsageError(f"no commit can be checked: {misplaced.reason}", hint=misplaced.remedy)


def manner_of(fault: Fault) -> object:
    """Return what two commits have in common if they fail in the same way."""
    return fault.kind, fault.patch, fault.test, fault.case, fault.cause, _essence(fault.error)


def _essence(error: str) -> str:
    """Return an error without what is incidental. So is the file, for a name that any of several may miss first."""
    about_a_name = _ABOUT_A_NAME.search(error)
    return _INCIDENTAL.sub("", error[about_a_name.start() :] if about_a_name else error)


def _manner(cause: str) -> Cause:
    """Return one cause for all the ways in which a test that has run can fail."""
    return Cause.FAILED if cause in FAILURES else Cause(cause)


def _build_fault(run: Run) -> Fault | None:
    outcome = run.outcomes[0]
    if outcome.cause is not Cause.NOT_BUILT:
        return None
    first = next(iter(error_lines(outcome.obstacles)), "")
    return Fault(FaultKind.BUILD, "it prints nothing" if not first else outcome.reason, error=first, log=run.log)


def _test_faults(patch: Metadata, run: Run) -> list[Fault]:
    """Return a fault for each of the patch's tests that does not pass."""
    if unbuilt := _build_fault(run):
        return [unbuilt]
    faults = []
    for test, outcome in zip(patch.tests, run.outcomes, strict=True):
        if outcome.cause is not Cause.PASSED:
            shown = against(outcome, Outcome(Cause.PASSED))
            case = next(iter(outcome.failed), "")
            cause = _manner(shown.cause)
            faults.append(Fault(FaultKind.TEST, shown.reason, patch.file, test, case, cause, log=run.log))
    return faults


def _has_verdict(result: ProofResult | None, verdict: Proof) -> bool:
    return result is not None and result.verdict is verdict
