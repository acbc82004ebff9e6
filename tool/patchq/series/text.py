"""Apply text hunks by `git apply`'s rules: exact context, at the nearest place where it is found."""

from dataclasses import replace

from patchq import limits
from patchq.errors import PatchError
from patchq.series.cursor import split_lines
from patchq.series.mismatch import explain
from patchq.series.model import FileChange, Hunk, blob_id
from patchq.series.offset import Offset
from patchq.treepath import show


def apply_hunks(file: str, change: FileChange, data: bytes) -> tuple[bytes, list[Offset]]:
    if not change.hunks:
        return data, []
    if data.count(b"\n") > limits.LINES.most:
        raise PatchError(file, change.line, f"{show(change.source)} is longer than the limit of {limits.LINES}")
    lines = split_lines(data)
    # The same lines with None for those that a hunk has claimed, as hunks may not overlap.
    free: list[bytes | None] = list(lines)
    offsets = []
    for number, hunk in enumerate(change.hunks, 1):
        expected = max(hunk.new_start - 1, 0)
        for candidate in _readings(hunk, change, data):
            if (start := _find(free, candidate, expected)) is not None:
                break
        else:
            line, cause, columns = explain(lines, hunk, expected)
            where = f"hunk {number} does not apply to {show(change.path)}:{line}"
            raise PatchError(file, hunk.line, f"{where}: {cause}", detail=columns)
        old, new = candidate.old, candidate.new
        lines[start : start + len(old)] = new
        free[start : start + len(old)] = [None] * len(new)
        if start != expected and new:
            offsets.append(Offset(file, hunk.line, show(change.path), start - expected))
    return b"".join(lines), offsets


def _readings(hunk: Hunk, change: FileChange, data: bytes) -> list[Hunk]:
    """A patch saved with CRLF may be for a CRLF file. The file tells, or for a new one its id on the `index` line."""
    if not change.line_ends_lost:
        return [hunk]
    crlf = replace(hunk, lines=tuple(line.replace(b"\n", b"\r\n") for line in hunk.lines))
    if not data and change.new_id and blob_id(b"".join(crlf.new)).startswith(change.new_id):
        return [crlf]
    return [hunk, crlf]


def _find(free: list[bytes | None], hunk: Hunk, expected: int) -> int | None:
    old = hunk.old
    last = len(free) - len(old)
    if last < 0:
        return None
    # A hunk at line 1 belongs at the start, and one with no context below it at the end.
    at_start, at_end = hunk.old_start <= 1 and (hunk.old_start == 0 or bool(old)), hunk.lines[-1][:1] != b" "
    if at_start or at_end:
        start = 0 if at_start else last
        # Without any old line, git would append the hunk wherever it was meant to go.
        fits = free[start : start + len(old)] == old and (start == last or not at_end) and (old or start == expected)
        return start if fits else None
    expected = min(expected, last)
    for distance in range(max(expected, last - expected) + 1):
        for start in (expected + distance, expected - distance):
            if 0 <= start <= last and free[start] == old[0] and free[start : start + len(old)] == old:
                return start
    return None
