"""Read the hunks of a context diff, as `diff -c` writes it, into unified ones."""

import re
from collections import deque

from patchq.series.cursor import Cursor
from patchq.series.model import Hunk

STARS = b"*" * 15
_OLD = re.compile(rb"\*\*\* (\d{1,12})(?:,(\d{1,12}))?( \*+)?\s*")
_NEW = re.compile(rb"--- (\d{1,12})(?:,(\d{1,12}))?( -+)?\s*")

Marked = tuple[bytes, bytes]  # a line's mark, and its text


def read_context_hunks(cursor: Cursor) -> tuple[Hunk, ...]:
    hunks = []
    while cursor.peek().startswith(STARS):
        hunks.append(_read_hunk(cursor))
    return tuple(hunks)


def _read_hunk(cursor: Cursor) -> Hunk:
    start = cursor.line
    cursor.take()
    old_start, old_count = _read_range(cursor, _OLD, start)
    # A side with no changes of its own leaves its lines out.
    old = []
    if not _NEW.fullmatch(cursor.peek()):
        old = _read_side(cursor, old_count, b" -!", start)
    new_start, new_count = _read_range(cursor, _NEW, start)
    has_new = not old or any(mark == b"!" for mark, _ in old) or _adds_lines(cursor, new_count)
    new = []
    if has_new:
        new = _read_side(cursor, new_count, b" +!", start)
    hunk = Hunk(start, old_start, new_start, _interleave(cursor, old, new, start))
    # A range of one number stands for one line or for none.
    counts = ((len(hunk.old), old_count), (len(hunk.new), new_count))
    if any(found != count and (found, count) != (0, 1) for found, count in counts):
        raise cursor.error("this hunk is truncated or miscounted: its two sides do not fit their ranges", start)
    if cursor.peek()[:2] in (b"+ ", b"! ", b"- "):
        raise cursor.error(f"this hunk has more lines than it counts: line {cursor.line} would be left out", start)
    return hunk


def _read_range(cursor: Cursor, pattern: re.Pattern[bytes], start: int) -> tuple[int, int]:
    """Return the first line, and the number of lines."""
    match = pattern.fullmatch(cursor.take())
    if not match:
        raise cursor.error(f"this hunk is truncated or miscounted: line {cursor.line - 1} is no range of lines", start)
    first = int(match[1])
    return first, max(int(match[2] or first) - max(first, 1) + 1, 0)


def _adds_lines(cursor: Cursor, count: int) -> bool:
    for ahead in range(count):
        line = cursor.peek(ahead)
        if line[:1] not in (b" ", b"\n", b"\r"):
            return line[:2] in (b"+ ", b"+\t", b"+\n")
    return False


def _read_side(cursor: Cursor, count: int, marks: bytes, start: int) -> list[Marked]:
    lines = []
    for _ in range(count):
        line = cursor.take()
        if not line.strip(marks + b"\r\n") and len(line.rstrip(b"\r\n")) < 2:  # an editor trimmed a blank line's spaces
            if line:
                line = line.rstrip(b"\r\n").ljust(2) + line.lstrip(marks)
            else:
                line = b""
        if not line or line[:1] not in marks or line[1:2] not in (b" ", b"\t"):
            cause = f"this hunk is truncated or miscounted: it stops matching its range at line {cursor.line - 1}"
            raise cursor.error(cause, start)
        if cursor.peek().startswith(b"\\"):
            cursor.take()
            line = line.removesuffix(b"\n")
        lines.append((line[:1], line[2:]))
    return lines


def _interleave(cursor: Cursor, old_side: list[Marked], new_side: list[Marked], start: int) -> tuple[bytes, ...]:
    old = deque(old_side or [line for line in new_side if line[0] == b" "])
    new = deque(new_side or [line for line in old_side if line[0] == b" "])
    lines = []
    while old or new:
        if old and old[0][0] != b" ":
            lines.append(b"-" + old.popleft()[1])
        elif new and new[0][0] != b" ":
            lines.append(b"+" + new.popleft()[1])
        elif old and new and old.popleft() == new[0]:
            lines.append(b" " + new.popleft()[1])
        else:
            raise cursor.error("the two sides of this hunk have different context lines", start)
    if all(line[:1] == b" " for line in lines):
        raise cursor.error("this hunk changes nothing", start)
    return tuple(lines)
