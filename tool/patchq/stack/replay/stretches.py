"""Find a patch's changes in upstream's version of a file by the lines around them, and not by how they look.

A landmark is a line that the patch leaves alone, and that the old file, the patched file and upstream's new file each
have exactly once. A stretch runs from the landmark above a change to the one below it. The file's start and end are
landmarks too.
"""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass

import pygit2

from patchq.series.cursor import source_lines

Lines = list[bytes]

# No line of a file is like these, as a file with a NUL is not compared as text.
START = b"\0start"
END = b"\0end"
CONTEXT = 3
_MARGIN = 100  # lines around the changes, in which a diff may still slide them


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


def lines_of(data: bytes) -> Lines:
    """Return the file's lines between START and END, so that a line's index is its number."""
    return [START, *source_lines(data), END]


def changed_ranges(old: Lines, new: Lines) -> list[tuple[range, range]]:
    """Return the indexes of each run of changed lines, in the old file and in the new."""

    def span(start: int, count: int) -> range:
        start += above - 1
        if count:
            return range(start, start + count)
        return range(start + 1, start + 1)

    # Most of a large file is the same above the changes and below them, and takes most of a diff's time.
    above = max(_same_lines(old, new) - _MARGIN, 1)
    below = max(_same_lines(old[:above:-1], new[:above:-1]) - _MARGIN, 1)
    texts = b"".join(old[above:-below]), b"".join(new[above:-below])
    hunks = pygit2.Patch.create_from(*texts, context_lines=0).hunks
    return [(span(hunk.old_start, hunk.old_lines), span(hunk.new_start, hunk.new_lines)) for hunk in hunks]


def _same_lines(old: Lines, new: Lines) -> int:
    """Return how many lines the two begin with alike, rounded down to whole steps."""
    count = 0
    while count + _MARGIN <= len(old) and old[count : count + _MARGIN] == new[count : count + _MARGIN]:
        count += _MARGIN
    return count


def stretches(old: Lines, patched: Lines, upstream: Lines, ranges: list[tuple[range, range]]) -> list[Stretch]:
    """Return the stretches that hold the patch's changes, which `changed_ranges` has found."""
    changed = {line for indexes, _ in ranges for line in _part(old, indexes)}
    counts = [Counter(lines) for lines in (old, patched, upstream)]

    def landmark(lines: Lines, indexes: range) -> bytes:
        candidates = (lines[index] for index in indexes if lines[index] not in changed)
        return next(line for line in candidates if all(count[line] == 1 for count in counts))

    groups = defaultdict(list)
    for before, after in ranges:
        around = landmark(old, range(before.start - 1, -1, -1)), landmark(old, range(before.stop, len(old)))
        groups[around].append((before, after))
    found = []
    for (upper, lower), group in groups.items():
        in_old_file, in_patched_file = (range(side.index(upper), side.index(lower) + 1) for side in (old, patched))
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
        start = upstream.index(upper)
        end = upstream.index(landmark(upstream, range(start + 1, len(upstream))))
        between = None
        if upstream[end] == lower:
            between = upstream[start : end + 1]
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


def _part(lines: Lines, indexes: range) -> Lines:
    return lines[indexes.start : indexes.stop]


def _around(lines: Lines, indexes: range, within: range) -> Lines:
    return lines[max(indexes.start - CONTEXT, within.start) : min(indexes.stop + CONTEXT, within.stop)]
