"""Find the commit that brings a fault, and the newest commit before it at which all holds."""

from collections.abc import Callable

from patchq.bump.candidates import Candidate
from patchq.bump.checker import Checker, Held
from patchq.bump.faults import manner_of
from patchq.bump.model import Attempt, Blocker, Fault, FaultKind, Means, conflict_of
from patchq.bump.probe import FaultProbe
from patchq.lab.experiment import bisect, trace

# How often each side of the blamed commit is tried again. Only a build that fails is made anew for that.
_REPEATS = {FaultKind.BUILD: 2, FaultKind.TEST: 5, FaultKind.SUITE: 3}


def advance_to(checker: Checker, landings: list[int]) -> tuple[Held | None, list[Blocker]]:
    """Return the last of these positions at which all holds, if any, and what stands in the way of later ones."""
    blockers: list[Blocker] = []
    while landings:
        position = landings[-1]
        found = checker.whole(position)
        if isinstance(found, Held):
            fault = checker.prove_all(found) if position else None
            if fault is None:
                return found, blockers
            found = fault
        blocker = find_blocker(checker, found, position)
        if _refuse_new_resolutions(checker, blocker):
            continue
        blockers.append(blocker)
        landings = [other for other in landings if 0 < other < blocker.bad]
    return None, blockers


def find_blocker(checker: Checker, fault: Fault, end: int) -> Blocker:
    """Return the commit up to `end` that brings a fault which `end` has."""
    if fault.kind is FaultKind.CONFLICT:
        return _find_conflict(checker, fault, end)
    probe = FaultProbe(checker, fault)
    found = trace(0, end, _passing_over(fault, probe.look), repeats=_REPEATS[fault.kind]) if end else None
    if found:
        return Blocker(fault, *found)
    at_pin = [probe.look(0, repeat) for repeat in range(1, _REPEATS[fault.kind] + 1)]
    checker.benches.distrust_probes()
    if all(seen is fault for seen in at_pin):
        return Blocker(fault, doubt="it is so at the pin too")
    if at_pin[0] and all(seen and seen is not fault for seen in at_pin):
        return Blocker(fault, doubt=f"the pin fails in another way: {at_pin[0].summary}")
    return Blocker(fault, doubt="it is unreliable: one commit gave two results")


def _passing_over(sought: Fault, look: Callable[[int, int], Fault | None]) -> Callable[[int, int], bool | None]:
    """Return a test for the lab's bisection. Between two commits that fail in one other way, all are taken to."""
    others: dict[object, list[int]] = {}

    def fails(position: int, repeat: int) -> bool | None:
        if not repeat and any(min(positions) < position < max(positions) for positions in others.values()):
            return None
        seen = look(position, repeat)
        if seen is None or seen is sought:
            return seen is sought
        others.setdefault(manner_of(seen), []).append(position)
        return None

    return fails


def _find_conflict(checker: Checker, fault: Fault, end: int) -> Blocker:
    """Search by merges alone. Only if the first conflict can be resolved after all does it take whole checks."""
    candidates = checker.candidates
    was_proposed = any(attempt.means is Means.PROPOSAL for attempt in fault.attempts)
    good, bad = bisect(0, end, lambda at: candidates.conflicts(at, fault.patch, despite_proposals=was_proposed))
    faults = {end: fault}

    def look(position: int, _repeat: int = 0) -> Fault | None:
        found = checker.whole(position) if fault.attempts else candidates.at(position)
        if not isinstance(found, Fault):
            return None
        if (found.kind, found.patch) != (fault.kind, fault.patch):
            return found
        faults[position] = found
        return fault

    if bad < end and look(bad) is None:
        fails = _passing_over(fault, look)
        good, bad = bisect(bad, end, lambda position: fails(position, 0))
    return Blocker(faults.get(bad, fault), good, bad)


def _refuse_new_resolutions(checker: Checker, blocker: Blocker) -> bool:
    """Refuse the resolutions that arrive with a fault, as the conflict is then its cause. Return whether any do."""
    if blocker.fault.kind is FaultKind.CONFLICT or not blocker.bad:
        return False
    candidates = checker.candidates

    def attempts_at(position: int) -> list[Attempt]:
        candidate = candidates.at(position)
        return candidate.attempts if isinstance(candidate, Candidate) else []

    earlier = [conflict_of(attempt.pick) for attempt in attempts_at(blocker.good)]
    new = [attempt for attempt in attempts_at(blocker.bad) if conflict_of(attempt.pick) not in earlier]
    likeliest = [attempt for attempt in new if attempt.pick.file == blocker.fault.patch] or new
    for attempt in likeliest:
        candidates.refuse(attempt, f"with it {blocker.fault.summary}", range(blocker.bad, candidates.line.end + 1))
    return bool(new)
