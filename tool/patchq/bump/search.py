"""Find the commit that brings a fault, and the newest commit before it at which all holds."""

import itertools
from collections.abc import Callable
from functools import partial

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
        early = blockers and checker.candidates.dropped_too_soon(position)
        if early:
            checker.reporter.warn(f"upstream takes {early[0]} and later takes it back, so the pin stays before both")
            last, _ = bisect(0, position, lambda at: bool(checker.candidates.dropped_too_soon(at)))
            landings = [other for other in landings if 0 < other <= last]
            continue
        found = checker.whole(position)
        if isinstance(found, Held):
            fault = checker.prove_all(found)
            if fault is None:
                return found, blockers
            found = fault
        blocker = find_blocker(checker, found, position, first_landing=min(filter(None, landings), default=0))
        if _refuse_new_resolutions(checker, blocker):
            continue
        blockers.append(blocker)
        landings = [other for other in landings if 0 < other < blocker.bad]
    return None, blockers


def find_blocker(checker: Checker, fault: Fault, end: int, first_landing: int = 0) -> Blocker:
    """Return the commit up to `end` that brings a fault which `end` has.

    To blame one up to `first_landing` would leave the pin where it is, so the search then looks further on.
    """
    if fault.kind is FaultKind.CONFLICT:
        return _find_conflict(checker, fault, end)
    probe = FaultProbe(checker, fault)
    fails = _passing_over(fault, probe.look)
    recalled = checker.benches.recalled
    tried: dict[int, bool | None] = {}

    def fails_once(position: int, repeat: int = 0) -> bool | None:
        if repeat:
            return fails(position, repeat)
        if position not in tried:
            tried[position] = fails(position, 0)
        return tried[position]

    good, bad = bisect(0, end, fails_once)
    # With the build at `end`, that is log2(N) + 3. What the cache answers is free, so each run tries other commits.
    while bad <= first_landing and len(tried) - (checker.benches.recalled - recalled) <= end.bit_length():
        position = _in_widest_gap([bad, end, *(at for at in tried if at > bad)])
        if position is None:
            break
        if fails_once(position) is False:
            good, bad = bisect(position, end, fails_once)
    found = None
    if end:
        found = trace(good, bad, fails_once, repeats=_REPEATS[fault.kind])
    if found:
        return Blocker(fault, *found)
    at_pin = [probe.look(0, repeat) for repeat in range(1, _REPEATS[fault.kind] + 1)]
    checker.benches.distrust_probes()
    if all(seen is fault for seen in at_pin):
        return Blocker(fault, doubt="it is so at the pin too")
    if at_pin[0] and all(seen and seen is not fault for seen in at_pin):
        return Blocker(fault, doubt=f"the pin fails in another way: {at_pin[0].summary}")
    return Blocker(fault, doubt="it is unreliable: one commit gave two results")


def _in_widest_gap(tried: list[int]) -> int | None:
    """Return the middle of the longest stretch between these positions, the latest if several are as long."""
    width, low = max((high - low, low) for low, high in itertools.pairwise(sorted(tried)))
    if width > 1:
        return low + (width + 1) // 2
    return None


def start_of_last_stretch(end: int, turns: list[int], fails: Callable[[int], bool]) -> tuple[int, int]:
    """Return the last position that does not fail, and the next. `turns` are those at which that may change.

    Going back from `end`, the commit before each is tried. A change at any other is found by bisection.
    """
    bad = end
    for turn in sorted((turn for turn in turns if 1 < turn <= end), reverse=True):
        if not fails(turn - 1):
            return bisect(turn - 1, bad, fails, likely=[turn])
        bad = turn - 1
    return bisect(0, bad, fails, likely=turns)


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
    turns = candidates.line.touching(candidates.paths_of(fault.patch).union(fault.files))
    conflicts = partial(candidates.conflicts, file=fault.patch, despite_proposals=was_proposed)
    good, bad = start_of_last_stretch(end, turns, conflicts)
    faults = {end: fault}

    def look(position: int, _repeat: int = 0) -> Fault | None:
        found: Held | Candidate | Fault
        if fault.attempts:
            found = checker.whole(position)
        else:
            found = candidates.at(position)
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
        if isinstance(candidate, Candidate):
            return candidate.attempts
        return []

    earlier = [conflict_of(attempt.pick) for attempt in attempts_at(blocker.good)]
    new = [attempt for attempt in attempts_at(blocker.bad) if conflict_of(attempt.pick) not in earlier]
    likeliest = [attempt for attempt in new if attempt.pick.file == blocker.fault.patch] or new
    for attempt in likeliest:
        candidates.refuse(attempt, f"with it {blocker.fault.summary}", range(blocker.bad, candidates.line.end + 1))
    return bool(new)
