"""Tell from three versions of a file whether the last has taken back a change, whatever was edited beside it."""

import re
from collections import Counter
from dataclasses import dataclass

from patchq.stack.replay.stretches import Lines, changed_ranges, lines_of, places_of

_TOKEN = re.compile(rb"\w+|[^\w\s]")
_WORD = re.compile(rb"\w")


@dataclass(frozen=True)
class _Run:
    """Lines that a change replaced, and the indexes of those that stand for them."""

    removed: Lines
    place: range


def is_taken_back(before: bytes, after: bytes, later: bytes, moved_to: bytes | None = None) -> bool:
    """Whether `later` lacks any of the changes from `before` to `after`. One that was edited further is not lacking.

    With `moved_to`, the new lines went into that other file, and `later` is a version of it.
    """
    old = _plain(before)
    changed = _plain(after)
    runs = [_Run(old[a.start : a.stop], b) for a, b in changed_ranges(old, changed)]
    if moved_to is not None:
        home = _plain(moved_to)
        runs = [
            _Run(run.removed, range(index, index + len(run.place)))
            for run in runs
            for index in places_of(changed[run.place.start : run.place.stop], home)
        ]
        changed = home
    now = _plain(later)
    edits = changed_ranges(changed, now)
    return any(_is_undone(run, changed, now, edits) for run in runs)


def _plain(data: bytes) -> Lines:
    """Return the lines without the space around them."""
    return lines_of(b"".join(line.strip() + b"\n" for line in data.splitlines()))


def _is_undone(run: _Run, changed: Lines, now: Lines, edits: list[tuple[range, range]]) -> bool:
    place = run.place
    touching = [(old, new) for old, new in edits if old.start <= place.stop and place.start <= old.stop]
    if not touching:
        return False
    edited = {index for old, _ in touching for index in old}
    added = changed[place.start : place.stop]
    neighbours = [changed[index] for index in edited if index not in place]
    present = [changed[index] for index in place if index not in edited]
    present += [now[index] for _, new in touching for index in new]

    lines_back = (Counter(run.removed) - Counter(added)) & (Counter(present) - Counter(added + neighbours))
    if any(_WORD.search(line) for line in lines_back):
        return True

    # The old lines may be back in an edited form, or there were none. So go by the tokens that the change brought.
    lost = _tokens(run.removed) - _tokens(added)
    brought = _words_if_any(_tokens(added) - _tokens(run.removed))
    own = _tokens(present) - _tokens(neighbours) - (_tokens(run.removed) & _tokens(added))
    if 2 * (brought & own).total() > brought.total():
        return False
    if lost:
        return _words_if_any(lost) <= own
    is_rewritten = not neighbours and bool(own - brought)
    return bool(brought) and not is_rewritten


def _tokens(lines: Lines) -> Counter[bytes]:
    return Counter(token for line in lines for token in _TOKEN.findall(line))


def _words_if_any(tokens: Counter[bytes]) -> Counter[bytes]:
    """Leave out punctuation, which any other edit may bring, unless there is nothing else."""
    words = Counter({token: count for token, count in tokens.items() if _WORD.match(token)})
    return words or tokens
