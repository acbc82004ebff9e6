"""Make both sides' changes where they clash only by lying close together. The result is a guess."""

import re
from dataclasses import dataclass

from patchq.series.cursor import split_lines
from patchq.stack.replay.model import Rule
from patchq.stack.replay.stretches import END, START, changed_ranges
from patchq.stack.store.clashes import Clash

_TOKEN = re.compile(rb'"(?:[^"\\\n]|\\.)*"|[\w\x80-\xff]+|[-+*/%&|^<>=!:]+|[ \t]+|.', re.DOTALL)
_WORD = re.compile(rb"\w+")
_NAME = re.compile(rb"\b[A-Za-z_]\w*")
_MOST_LINES = 20  # of a change that is compared token by token


@dataclass(frozen=True)
class _Change:
    start: int
    stop: int
    new: list[bytes]
    is_ours: bool


def combine(clash: Clash) -> tuple[bytes, Rule] | None:
    """Return the text with both sides' changes, and the rule that gives it."""
    base, ours, theirs = (split_lines(side) for side in (clash.base, clash.ours, clash.theirs))
    result = []
    rules = {Rule.NEIGHBOURS}
    done = 0
    groups = _overlapping(base, ours, theirs)
    if _loses_its_neighbour(base, [change for group in groups if len(group) == 1 for change in group]):
        return None
    for group in groups:
        start = group[0].start
        stop = max(change.stop for change in group)
        old = base[start:stop]
        our_new, their_new = (_changed(base, start, stop, group, is_ours) for is_ours in (True, False))
        if old in (our_new, their_new) or our_new == their_new:
            new = their_new if our_new == old else our_new
        elif not old:
            if _share_text(our_new, their_new):
                return None
            new = our_new + their_new
            rules.add(Rule.INSERTIONS)
        else:
            merged = _by_tokens(old, our_new, their_new)
            if merged is None:
                return None
            new = [merged]
            rules.add(Rule.TOKENS)
        result += [*base[done:start], *new]
        done = stop
    result += base[done:]
    if not all(line.endswith(b"\n") for line in result[:-1]):  # a file's last line would run into another
        return None
    text = b"".join(result)
    # The patch's lines would go on using a name that upstream has renamed or removed here.
    if not set(_NAME.findall(clash.base)).difference(_NAME.findall(clash.ours)).isdisjoint(_NAME.findall(text)):
        return None
    return text, max(rules, key=list(Rule).index)


def _overlapping(base: list[bytes], ours: list[bytes], theirs: list[bytes], reach: int = 0) -> list[list[_Change]]:
    """Return both sides' changes in groups: those that overlap or insert at one place, or are within `reach`."""
    changes = []
    for side, is_ours in ((ours, True), (theirs, False)):
        for old, new in changed_ranges([START, *base, END], [START, *side, END]):
            changes.append(_Change(old.start - 1, old.stop - 1, side[new.start - 1 : new.stop - 1], is_ours))
    groups: list[list[_Change]] = []
    for change in sorted(changes, key=lambda change: (change.start, change.stop)):
        last = []
        if groups:
            last = groups[-1]
        if any(change.start < other.stop + reach or change.stop == other.start for other in last):
            last.append(change)
        else:
            groups.append([change])
    return groups


def _changed(base: list[bytes], start: int, stop: int, group: list[_Change], is_ours: bool) -> list[bytes]:
    """Return a span of the base with one side's changes."""
    result = []
    for change in group:
        if change.is_ours == is_ours:
            result += [*base[start : change.start], *change.new]
            start = change.stop
    return result + base[start:stop]


def _loses_its_neighbour(base: list[bytes], changes: list[_Change]) -> bool:
    """Whether one of their changes touches a line that we have removed, or replaced by nothing like it.

    What it belonged to has then gone elsewhere.
    """
    neighbours = {index for change in changes if not change.is_ours for index in (change.start - 1, change.stop)}
    for change in changes:
        if not change.is_ours or len(change.new) == change.stop - change.start:  # line for line is an edit in place
            continue
        for index in neighbours.intersection(range(change.start, change.stop)):
            words = set(_WORD.findall(base[index]))
            if words and not any(2 * len(words.intersection(_WORD.findall(line))) >= len(words) for line in change.new):
                return True
    return False


def _share_text(ours: list[bytes], theirs: list[bytes]) -> bool:
    """Whether two insertions are so alike that one may be another form of the other."""
    words = [{line.strip() for line in side if _WORD.search(line)} for side in (ours, theirs)]
    return 2 * len(words[0] & words[1]) > min(map(len, words))


def _by_tokens(*sides: list[bytes]) -> bytes | None:
    """Merge the base's lines, ours and theirs, if no two changes touch."""
    if max(map(len, sides)) > _MOST_LINES:
        return None
    # Each token is given to the diff as a line.
    base, ours, theirs = ([token.hex().encode() + b"\n" for token in _TOKEN.findall(b"".join(side))] for side in sides)
    result = []
    done = 0
    for group in _overlapping(base, ours, theirs, reach=1):
        first = group[0]
        if any((other.start, other.stop, other.new) != (first.start, first.stop, first.new) for other in group):
            return None
        result += [*base[done : first.start], *first.new]
        done = first.stop
    return bytes.fromhex(b"".join(result + base[done:]).decode())
