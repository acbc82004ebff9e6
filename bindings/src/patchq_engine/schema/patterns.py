"""Regular expressions as a deterministic automaton, which can meet several of them at once.

Schemas' patterns are ECMAScript's, and validators in Python read them as Python's. Where the two differ, as in whether
`\\d` takes other scripts' digits, a string must match in both.
"""

import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from re import _parser  # type: ignore[attr-defined]  # Python has no public parser of its patterns
from typing import Any, NamedTuple

Ranges = tuple[tuple[int, int], ...]  # of code points, each with its last one, in rising order
_Class = frozenset[tuple[int, int]]  # the same as a set, which keeps its hash: `\W` has hundreds
EVERYTHING: Ranges = ((0, sys.maxunicode),)

_LINE_ENDS = ((0x0A, 0x0A), (0x0D, 0x0D), (0x2028, 0x2029))
_MAX_STATES = 10_000


class UnsupportedError(Exception):
    pass


class Characters(NamedTuple):
    ranges: _Class


class Choice(NamedTuple):
    branches: tuple["Pattern", ...]


class Repeat(NamedTuple):
    body: "Pattern"
    least: int
    most: int | None


class Anchor(NamedTuple):
    is_start: bool


# A sequence that must match the whole of a text.
Pattern = tuple[Characters | Choice | Repeat | Anchor, ...]


def any_text(least: int = 0, most: int | None = None) -> Pattern:
    return (Repeat((Characters(frozenset(EVERYTHING)),), least, most),)


def union(ranges: Iterable[tuple[int, int]]) -> Ranges:
    merged: list[tuple[int, int]] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(merged[-1][1], last)
        else:
            merged.append((first, last))
    return tuple(merged)


def complement(ranges: Iterable[tuple[int, int]]) -> Ranges:
    ends = [(-1, -1), *union(ranges), (sys.maxunicode + 1, 0)]
    gaps = [(before[1] + 1, after[0] - 1) for before, after in itertools.pairwise(ends)]
    return tuple((first, last) for first, last in gaps if first <= last)


def contains(ranges: Iterable[tuple[int, int]], code: int) -> bool:
    return any(first <= code <= last for first, last in ranges)


def parse(text: str) -> Pattern:
    """Read a pattern, which may match anywhere in a text unless it is anchored."""
    try:
        tree = _parser.parse(text)
    except (re.error, OverflowError) as error:
        raise UnsupportedError(f"cannot be read: {error}") from error
    if tree.state.flags != re.UNICODE:
        raise UnsupportedError("has flags")
    pattern = _sequence(tree)
    before: Pattern = ()
    if pattern[:1] != (Anchor(is_start=True),):
        before = any_text()
    return before + pattern + any_text()


def _sequence(tree: Any) -> Pattern:
    pattern: Pattern = ()
    for operator, argument in tree:
        match operator.name:
            case "LITERAL":
                pattern += (Characters(frozenset([(argument, argument)])),)
            case "NOT_LITERAL":
                pattern += (Characters(frozenset(complement([(argument, argument)]))),)
            case "ANY":
                pattern += (Characters(frozenset(complement(_LINE_ENDS))),)
            case "IN":
                pattern += (Characters(frozenset(_class(argument))),)
            case "BRANCH":
                pattern += (Choice(tuple(map(_sequence, argument[1]))),)
            case "SUBPATTERN" if argument[1:3] == (0, 0):  # with no flags
                pattern += _sequence(argument[3])
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, body = argument
                pattern += (Repeat(_sequence(body), least, None if most == _parser.MAXREPEAT else most),)
            case "AT" if argument.name in ("AT_BEGINNING", "AT_END"):
                pattern += (Anchor(is_start=argument.name == "AT_BEGINNING"),)
            case _:
                raise UnsupportedError("has a lookaround, a back reference, a word boundary or the like")
    return pattern


def _class(members: Any) -> Ranges:
    is_negated = members[0][0].name == "NEGATE"
    ranges: list[tuple[int, int]] = []
    for operator, argument in members:
        if operator.name == "LITERAL":
            ranges.append((argument, argument))
        elif operator.name == "RANGE":
            ranges.append(argument)
        elif operator.name == "CATEGORY":
            name = argument.name.rpartition("_")[2]
            if "_NOT_" in argument.name:
                ranges += complement(_category(name, in_both=is_negated))
            else:
                ranges += _category(name, in_both=not is_negated)
    if is_negated:
        return complement(ranges)
    return union(ranges)


@cache
def _category(name: str, *, in_both: bool) -> Ranges:
    """Return the characters that `\\d`, `\\w` or `\\s` takes in both dialects, or else in either."""
    escape = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s"}[name]
    if in_both:
        matches = re.finditer(f"{escape}+", "".join(map(chr, range(128))), re.ASCII)
    else:
        only_in_ecmascript = "\ufeff" if name == "SPACE" else ""
        matches = re.finditer(f"[{escape}{only_in_ecmascript}]+", "".join(map(chr, range(sys.maxunicode + 1))))
    return tuple((match.start(), match.end() - 1) for match in matches)


class _Progress(NamedTuple):
    """Where one pattern stands: which characters can come next, each with what must follow it."""

    moves: frozenset[tuple[_Class, Pattern]]
    can_end: bool


def _progress(rests: Iterable[Pattern], is_at_start: bool) -> _Progress:
    """Unfold what is left of a pattern, until each way through it begins with a character or is empty."""
    moves = set()
    can_end = False
    seen = set()
    ways = [(rest, False) for rest in rests]  # each with whether it has passed a `$`
    while ways:
        way = ways.pop()
        if way in seen:
            continue
        seen.add(way)
        if len(seen) > _MAX_STATES:
            raise UnsupportedError("is too large")
        rest, has_ended = way
        if not rest:
            can_end = True
            continue
        after = rest[1:]
        match rest[0]:
            case Characters(ranges) if not has_ended:
                moves.add((ranges, after))
            case Choice(branches):
                ways += [(branch + after, has_ended) for branch in branches]
            case Repeat(body, least, most):
                if least == 0:
                    ways.append((after, has_ended))
                if most is None or most > 0:
                    again = Repeat(body, max(least - 1, 0), None if most is None else most - 1)
                    ways.append(((*body, again, *after), has_ended))
            case Anchor(is_start) if is_at_start or not is_start:
                ways.append((after, has_ended or not is_start))
    return _Progress(frozenset(moves), can_end)


def matches(pattern: Pattern, text: str) -> bool:
    progress = _progress([pattern], True)
    for character in text:
        progress = _progress([rest for ranges, rest in progress.moves if contains(ranges, ord(character))], False)
    return progress.can_end


class State(NamedTuple):
    can_end: bool
    moves: tuple[tuple[Ranges, int], ...]  # each with the number of the next state


def automaton(patterns: Sequence[Pattern]) -> list[State]:
    """Return the states, from the first on, for the texts that match all of the patterns."""
    found = [tuple(_progress([pattern], True) for pattern in patterns)]
    numbers = {found[0]: 0}
    states = []
    work = 0
    for progresses in found:  # which grows meanwhile
        classes = frozenset(ranges for progress in progresses for ranges, _ in progress.moves)
        moves = []
        for matching, characters in _partition(classes).items():
            rests = [[rest for ranges, rest in progress.moves if ranges in matching] for progress in progresses]
            if all(rests):
                following = tuple(_progress(each, False) for each in rests)
                work += sum(len(progress.moves) for progress in following)
                if following not in numbers:
                    numbers[following] = len(found)
                    found.append(following)
                moves.append((characters, numbers[following]))
        if len(found) > _MAX_STATES or work > 10 * _MAX_STATES:
            raise UnsupportedError("is too large")
        states.append(State(all(progress.can_end for progress in progresses), tuple(moves)))
    return states


@lru_cache(maxsize=256)
def _partition(classes: frozenset[_Class]) -> dict[frozenset[_Class], Ranges]:
    """Group the characters by which of the classes they are in."""
    changes = defaultdict(set)  # a code point -> the classes that begin there, or end just before it
    for ranges in classes:
        for first, last in ranges:
            changes[first].add(ranges)
            changes[last + 1].add(ranges)
    groups = defaultdict(list)
    inside: frozenset[_Class] = frozenset()
    for first, following in itertools.pairwise(sorted(changes)):
        inside ^= changes[first]
        groups[inside].append((first, following - 1))
    return {matching: union(ranges) for matching, ranges in groups.items()}
