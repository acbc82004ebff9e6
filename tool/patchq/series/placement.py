"""Find where a hunk goes in a file: by the rules of `git apply`, by those of GNU patch, and with fuzz."""

from dataclasses import replace

from patchq.series.model import Hunk

# A file's lines, with None for those that a hunk has claimed, as hunks may not overlap.
Free = list[bytes | None]


def place_as_git(free: Free, hunk: Hunk, expected: int) -> int | None:
    """Return the nearest place. A hunk at line 1 belongs at the start, and one with no context below at the end."""
    old = hunk.old
    at_start = hunk.old_start <= 1 and (hunk.old_start == 0 or bool(old))
    at_end = hunk.lines[-1][:1] != b" "
    if not (at_start or at_end):
        return _nearest(free, old, expected)
    start = _anchored(free, old, at_start, at_end)
    # Without any old line, git would append the hunk wherever it was meant to go.
    if old or start == expected:
        return start
    return None


def place_as_gnu(free: Free, hunk: Hunk, expected: int) -> int | None:
    """Return the nearest place. Only less context on one side than on the other ties a hunk to an end."""
    old = hunk.old
    if not old:
        if 0 <= expected <= len(free):
            return expected
        return None
    above, below = context_of(hunk)
    at_start = above < below and hunk.old_start <= 1
    at_end = below < above
    if at_start or at_end:
        return _anchored(free, old, at_start, at_end)
    return _nearest(free, old, expected)


def place_with_fuzz(
    lines: list[bytes], hunk: Hunk, expected: int, frozen: int, most: int
) -> tuple[int, Hunk, int] | None:
    """Return the place that GNU patch finds, what is left of the hunk there, and the least fuzz that finds one.

    Context goes from the longer side first. Until the shorter side loses some too, it ties the hunk to that end of the
    file. The search goes back no further than the index `frozen`, where the change of the hunk before ends.
    """
    free: Free = list(lines)
    above, below = context_of(hunk)
    longer = max(above, below)
    for fuzz in range(min(most, longer) + 1):
        first = max(fuzz + above - longer, 0)
        last = max(fuzz + below - longer, 0)
        rest = replace(hunk, lines=hunk.lines[first : len(hunk.lines) - last])
        # With so little context, a hunk that only adds lines would fit a second time.
        may_repeat = fuzz and len(rest.new) > len(rest.old)
        if not rest.old or (may_repeat and _nearest(free, rest.new, expected) is not None):
            return None
        at_start = fuzz + above < longer and hunk.old_start <= 1
        at_end = fuzz + below < longer
        lowest = max(min(frozen, expected), frozen - above, 0) + first
        if at_start or at_end:
            start = _anchored(free, rest.old, at_start, at_end)
        else:
            start = _nearest(free, rest.old, expected + first, lowest)
        if start is not None and start >= lowest:
            return start, rest, fuzz
    return None


def context_of(hunk: Hunk) -> tuple[int, int]:
    """Return the number of context lines above the hunk's first change, and below its last."""
    changed = [index for index, line in enumerate(hunk.lines) if line[:1] != b" "]
    return changed[0], len(hunk.lines) - 1 - changed[-1]


def _anchored(free: Free, old: list[bytes], at_start: bool, at_end: bool) -> int | None:
    last = len(free) - len(old)
    start = 0 if at_start else last
    if last >= 0 and free[start : start + len(old)] == old and (start == last or not at_end):
        return start
    return None


def _nearest(free: Free, old: list[bytes], expected: int, lowest: int = 0) -> int | None:
    last = len(free) - len(old)
    expected = max(min(expected, last), 0)
    for distance in range(max(expected, last - expected) + 1):
        for start in (expected + distance, expected - distance):
            if lowest <= start <= last and free[start] == old[0] and free[start : start + len(old)] == old:
                return start
    return None
