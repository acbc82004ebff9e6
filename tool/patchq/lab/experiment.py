"""The one set of controls, and the one bisection.

An experiment asks what a change does to tests that pass. They must fail with it, fail again in the same way, and then
pass once it is taken back. Anything less shows nothing.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from enum import StrEnum

from patchq.lab.bench import Bench
from patchq.lab.cache import Run
from patchq.lab.outcome import FAILURES, STOPS, Cause, Evidence, Outcome, against, combine
from patchq.lab.rooms import Variant
from patchq.lab.run import Subject
from patchq.reporter import Reporter

# A failure: the position of its `Test:` value, and its case, or "" where no report names one.
Failure = tuple[int, str]


class Role(StrEnum):
    WITH = "with"
    PUT_BACK = "put back"  # the change is taken back, but the later patches that went with it are not
    WITHOUT = "without"
    MUTANT = "mutant"
    REPEAT = "repeat"
    ADDED_FILES = "added files"
    WITH_AGAIN = "with again"


CONTROLS = (Role.REPEAT, Role.ADDED_FILES, Role.WITH_AGAIN)


@dataclass(frozen=True)
class Trial:
    role: Role
    variant: Variant
    run: Run


@dataclass(frozen=True)
class Effect:
    """What a change does to the tests. A cause among `FAILURES` or `STOPS` has passed the controls."""

    cause: Cause
    reason: str
    evidence: Evidence = Evidence.NONE
    cases: list[str] = field(default_factory=list)  # that fail, where a report names them


@dataclass
class Experiment:
    subject: Subject
    passing: Trial
    changed: Variant
    restored: Variant  # the same tree with the change taken back
    role: Role = Role.WITHOUT
    # `changed`, but with the new files and the tests that it lacks. A test can fail for want of those alone.
    halfway: Variant | None = None
    fallback: "Experiment | None" = None  # which is tried if the tests do not pass on `restored`
    # What `conduct` finds.
    runs: dict[Role, Run] = field(default_factory=dict)
    effect: Effect = field(default=Effect(Cause.NOT_TRIED, ""))

    @property
    def control(self) -> Role:
        return Role.WITH_AGAIN if self.restored.tree == self.passing.variant.tree else Role.PUT_BACK

    @property
    def trials(self) -> list[Trial]:
        variants = {self.role: self.changed, Role.REPEAT: _again(self.changed), self.control: self.restored}
        if self.halfway:
            variants[Role.ADDED_FILES] = self.halfway
        return [Trial(role, variants[role], run) for role, run in self.runs.items()]


def effect_of(passing: Run, runs: dict[Role, Run]) -> Effect:
    """Return what an experiment's runs show. The first is of the change, and any others are its controls."""
    first, *_ = runs.values()
    back = runs.get(Role.PUT_BACK) or runs.get(Role.WITH_AGAIN)
    if back:  # of a test that passes in silence, only this run has found out whether its name matters
        pairs = zip(passing.outcomes, back.outcomes, strict=False)
        known = [replace(own, selects=own.selects or other.selects) for own, other in pairs]
        passing = replace(passing, outcomes=known + passing.outcomes[len(known) :])
    seen = _shown(first, passing)
    failures = _failures(first, passing)
    if not failures and seen.cause not in STOPS:
        return Effect(seen.cause, seen.reason, seen.evidence)

    again = _shown(runs[Role.REPEAT], passing)
    repeated = _repeated(first, runs[Role.REPEAT], passing)
    if not (repeated if failures else again.cause is seen.cause):
        then = "passed" if again.cause is Cause.PASSED else f"gave: {again.reason}"
        return Effect(Cause.UNRELIABLE, f"they failed ({seen.reason}), and then {then} on the same tree")

    assert back
    if not _passes(back, passing, repeated):
        reason = _shown(back, passing).reason
        if Role.PUT_BACK in runs:
            return Effect(Cause.NOT_RESTORED, reason)
        return Effect(Cause.UNRELIABLE, f"they passed with the whole series, and then did not: {reason}")

    if Role.ADDED_FILES in runs and _passes(runs[Role.ADDED_FILES], passing, repeated):
        return Effect(Cause.CARRIES_TEST, "its tests lack only the files that it adds or its changes to tests")
    return Effect(seen.cause, seen.reason, seen.evidence, sorted(case for _, case in repeated if case))


def _beside(run: Run, passing: Run) -> list[Outcome]:
    return [against(outcome, other) for outcome, other in zip(run.outcomes, passing.outcomes, strict=False)]


def _shown(run: Run, passing: Run) -> Outcome:
    """Return the outcome that says most: a failure, or else what kept a test from showing one."""
    outcomes = _beside(run, passing)
    for causes in (FAILURES, STOPS, [Cause.UNCOUNTED], [Cause.PASSED]):
        if found := [outcome for outcome in outcomes if outcome.cause in causes]:
            return combine(found)
    return combine(outcomes)


def _failures(run: Run, passing: Run) -> set[Failure]:
    failing = [(at, outcome) for at, outcome in enumerate(_beside(run, passing)) if outcome.cause in FAILURES]
    return {(at, case) for at, outcome in failing for case in outcome.failed or [""]}


def _repeated(first: Run, second: Run, passing: Run) -> set[Failure]:
    """Return the failures that two runs share.

    A run that patchq's limit has ended names no case, so it shares whatever the other shows of the same test. Code that
    damages memory may crash in one run and hang in the next.
    """
    shared = _failures(first, passing) & _failures(second, passing)
    for one, other in ((first, second), (second, first)):
        hung = {at for at, outcome in enumerate(_beside(one, passing)) if _was_stopped(outcome)}
        shared |= {(at, case) for at, case in _failures(other, passing) if at in hung}
    return shared


def _passes(run: Run, passing: Run, failures: set[Failure]) -> bool:
    """Whether nothing fails in a run that should not, and what failed elsewhere is seen to pass."""
    well = (Cause.PASSED, Cause.UNCOUNTED)
    if _shown(run, passing).cause not in well:
        return False
    outcomes = _beside(run, passing)
    return all(case in outcomes[at].passed if case else outcomes[at].cause in well for at, case in failures)


def conduct(bench: Bench, experiments: list[Experiment], reporter: Reporter | None = None) -> None:
    """Run the experiments and their controls, set each one's `effect`, and cache the runs that agree."""
    ordered = sorted(
        experiments, key=lambda experiment: (bench.rooms.rank(experiment.changed), experiment.changed.tree)
    )
    bench.rooms.expect(each.changed for each in ordered if not _recall(bench, each, each.changed, "changed"))
    for done, experiment in enumerate(ordered, 1):
        _try_the_change(bench, experiment)
        if reporter and not experiment.runs[experiment.role].cached:
            reporter.step(f"Tried {done} of {len(ordered)} trees")
    for experiment in ordered:
        if experiment.halfway and _failures(experiment.runs[experiment.role], experiment.passing.run):
            experiment.runs[Role.ADDED_FILES] = _try(bench, experiment, experiment.halfway, "with added files")
    _take_changes_back(bench, [experiment for experiment in ordered if Role.REPEAT in experiment.runs])

    for experiment in experiments:
        experiment.effect = effect_of(experiment.passing.run, experiment.runs)
        if experiment.effect.cause is Cause.UNRELIABLE:
            bench.distrust([experiment.passing.run, *experiment.runs.values()])
        elif experiment.effect.cause is not Cause.SKIPPED:  # which may be the machine's doing
            bench.keep(experiment.runs.values())
    _fall_back(bench, [experiment for experiment in experiments if experiment.effect.cause is Cause.NOT_RESTORED])


def _try_the_change(bench: Bench, experiment: Experiment) -> None:
    """Run the tests with the change, and once more if anything fails."""
    first = experiment.runs[experiment.role] = _try(bench, experiment, experiment.changed, "changed")
    cause = _shown(first, experiment.passing.run).cause
    if cause in (*FAILURES, *STOPS):
        if cause is Cause.NOT_BUILT and not first.cached:
            bench.rooms.best_for(experiment.changed).forget_failure()
        again = _again(experiment.changed)
        experiment.runs[Role.REPEAT] = _try(bench, experiment, again, "changed again", may_recall=first.cached)


def _take_changes_back(bench: Bench, experiments: list[Experiment]) -> None:
    """Run the tests where they should pass. This comes last, so that one build serves most experiments."""
    groups = defaultdict(list)
    for experiment in experiments:
        groups[experiment.restored.tree, experiment.subject.owner, experiment.subject.key].append(experiment)
    for _, group in sorted(groups.items(), key=lambda item: (not bench.rooms.holds(item[0][0]), item[0])):
        one = group[0]
        earlier = [run for experiment in group for run in experiment.runs.values()]
        # A pass vouches only for the failures that came before it.
        occasion = "after " + " ".join(sorted(run.log.stem for run in earlier))
        run = bench.recall(one.restored, one.subject, occasion) if all(run.cached for run in earlier) else None
        if run is None or not _passes(run, one.passing.run, set()):
            # A time-out shows a hang only if the machine is still quick enough to pass within that limit.
            # And a tree that lacks later patches has their tests, which may hang without them.
            may_hang = one.control is Role.PUT_BACK or any(map(_has_timed_out, earlier))
            limit = bench.limit_after(one.passing.run) if may_hang else 0
            run = bench.run_control(one.restored, one.subject, occasion, limit)
        for experiment in group:
            experiment.runs[experiment.control] = run


def _fall_back(bench: Bench, experiments: list[Experiment]) -> None:
    """Try each one's fallback, and take its result if that shows a failure."""
    pairs = [(experiment, experiment.fallback) for experiment in experiments if experiment.fallback]
    if pairs:
        conduct(bench, [fallback for _, fallback in pairs])
    for experiment, fallback in pairs:
        if fallback.effect.cause in FAILURES:
            experiment.runs = fallback.runs
            experiment.effect = fallback.effect


def _try(bench: Bench, experiment: Experiment, variant: Variant, occasion: str, *, may_recall: bool = True) -> Run:
    recalled = _recall(bench, experiment, variant, occasion) if may_recall else None
    return recalled or bench.run(variant, experiment.subject, occasion, bench.limit_after(experiment.passing.run))


def _recall(bench: Bench, experiment: Experiment, variant: Variant, occasion: str) -> Run | None:
    run = bench.recall(variant, experiment.subject, occasion)
    was_cut_short = run and _has_timed_out(run) and run.seconds < bench.limit_after(experiment.passing.run)
    return None if was_cut_short else run


def _has_timed_out(run: Run) -> bool:
    return any(map(_was_stopped, run.outcomes))


def _was_stopped(outcome: Outcome) -> bool:
    """Whether patchq's own limit ended the test. A runner's limit shows in its report."""
    return outcome.cause is Cause.TIMED_OUT and not outcome.failed


def _again(variant: Variant) -> Variant:
    return replace(variant, label=f"{variant.label}, again")


def bisect(good: int, bad: int, fails: Callable[[int], bool | None], likely: Collection[int] = ()) -> tuple[int, int]:
    """Narrow two positions to the last that is known to be good and the first that is known to be bad.

    `fails` gives None for a position that does not tell. The `likely` ones are tried first, and then always the
    middle of the longest stretch that is untried.
    """
    skipped: set[int] = set()
    while True:
        edges = [good, *sorted(at for at in skipped if good < at < bad), bad]
        low, high = max(itertools.pairwise(edges), key=lambda gap: gap[1] - gap[0])
        if high - low <= 1:
            return good, bad
        hinted = [at for at in likely if good < at < bad and at not in skipped]
        position = min(hinted, key=lambda at: (abs(2 * at - good - bad), at), default=(low + high) // 2)
        result = fails(position)
        if result is None:
            skipped.add(position)
        elif result:
            bad = position
        else:
            good = position


def trace(
    good: int, bad: int, fails: Callable[[int, int], bool | None], likely: Collection[int] = (), repeats: int = 2
) -> tuple[int, int] | None:
    """Bisect, and then try both sides again. None if they do not hold, so that chance blames nobody.

    `fails` takes a position and the number of the repeat. Only for the first try, number 0, may it use the cache.
    """
    good, bad = bisect(good, bad, lambda position: fails(position, 0), likely)
    for position, expected in ((bad, True), (good, False)):
        if any(fails(position, repeat) is not expected for repeat in range(1, repeats + 1)):
            return None
    return good, bad
