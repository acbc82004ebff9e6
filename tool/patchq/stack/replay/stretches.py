"""Find a patch's changes in upstream's version of a file by the lines around them, and not by how they look.

A landmark is a line that the patch leaves alone, and that the old file, the patched file and upstream's new file each
have exactly once. A stretch runs from the landmark above a change to the one below it. The file's start and end are
landmarks too.
"""

import bisect
import itertools
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import pygit2

from patchq.series.cursor import split_lines

Lines = list[bytes]

# No line of a file is like these, as a file with a NUL is not compared as text.
START, END = b"\0start", b"\0end"
_CONTEXT = 3


@dataclass(frozen=True)
class Edit:
    """One run of changed lines."""

    removed: Lines
    added: Lines
    before: Lines  # the removed lines, with context
    after: Lines
    core: Lines  # the removed lines with one line on each side, which is all that a clean merge needs


@dataclass(frozen=True)
class Stretch:
    old: Lines
    patched: Lines
    upstream: Lines | None  # None if upstream has put the two landmarks apart
    start: int  # of the upper landmark in upstream's file
    end: int  # of the landmark that follows it there
    edits: list[Edit]


@lru_cache(maxsize=32)
def lines_of(data: bytes) -> Lines:
    """Return the file's lines between START and END, so that a line's index is its number."""
    return [START, *split_lines(data), END]


def changed_ranges(old: Lines, new: Lines) -> list[tuple[range, range]]:
    """Return the indexes of each run of changed lines, in the old file and in the new."""

    def span(start: int, count: int) -> range:
        return range(start, start + count) if count else range(start + 1, start + 1)

    texts = b"".join(old[1:-1]), b"".join(new[1:-1])
    hunks = pygit2.Patch.create_from(*texts, context_lines=0).hunks
    return [(span(hunk.old_start, hunk.old_lines), span(hunk.new_start, hunk.new_lines)) for hunk in hunks]


def stretches(old: Lines, patched: Lines, upstream: Lines) -> list[Stretch]:
    ranges = changed_ranges(old, patched)
    changed = {index for indexes, _ in ranges for index in indexes}
    in_old, in_patched, in_upstream = _unique(old), _unique(patched), _unique(upstream)
    landmarks = [i for line, i in in_old.items() if i not in changed and line in in_patched and line in in_upstream]
    upstream_order = sorted(in_upstream[old[index]] for index in landmarks)
    following = dict(itertools.pairwise(upstream_order))

    groups = defaultdict(list)
    for pair in ranges:
        groups[bisect.bisect_left(landmarks, pair[0].start)].append(pair)
    found = []
    for position, group in groups.items():
        upper, lower = old[landmarks[position - 1]], old[landmarks[position]]
        in_old_file, in_patched_file = (range(side[upper], side[lower] + 1) for side in (in_old, in_patched))
        edits = [
            Edit(
                removed=_part(old, a),
                added=_part(patched, b),
                before=_around(old, a, in_old_file),
                after=_around(patched, b, in_patched_file),
                core=old[a.start - 1 : a.stop + 1],
            )
            for a, b in group
        ]
        start = in_upstream[upper]
        end = following[start]
        between = upstream[start : end + 1] if upstream[end] == lower else None
        found.append(Stretch(_part(old, in_old_file), _part(patched, in_patched_file), between, start, end, edits))
    return found


def places_of(needle: Lines, lines: Lines) -> list[int]:
    """Return each index at which the lines have this run of lines."""
    if not needle:
        return []
    rare = needle.index(max(needle, key=len))  # the longest line is likely to be the rarest
    found = []
    index = rare - 1
    with suppress(ValueError):
        while True:
            index = lines.index(needle[rare], index + 1)
            if lines[index - rare : index - rare + len(needle)] == needle:
                found.append(index - rare)
    return found


def _unique(lines: Lines) -> dict[bytes, int]:
    counts = Counter(lines)
    return {line: index for index, line in enumerate(lines) if counts[line] == 1}


def _part(lines: Lines, indexes: range) -> Lines:
    return lines[indexes.start : indexes.stop]


def _around(lines: Lines, indexes: range, within: range) -> Lines:
    return lines[max(indexes.start - _CONTEXT, within.start) : min(indexes.stop + _CONTEXT, within.stop)]
