"""Read the `@@` hunks of one file's diff."""

import re

from patchq.series.cursor import Cursor
from patchq.series.model import Hunk

_HEADER = re.compile(rb"@@ -(\d{1,12})(?:,(\d{1,12}))? ?\+(\d{1,12})(?:,(\d{1,12}))? ?@")
# What may follow a hunk although it begins like a removed line: a mail's signature or separator, or the next file.
_NOT_A_HUNK_LINE = re.compile(rb"-{2,} ?\r?\n|--- ")
# As in GNU patch: so many blank context lines may have been trimmed off the end of the file.
_MAX_TRIMMED = 3


def is_lone_header(line: bytes, following: bytes) -> bool:
    """Whether a `+++` line names the file of the hunks below it, with no `---` line. GNU patch takes that."""
    return line.startswith(b"+++ ") and bool(line[4:].strip()) and following.startswith(b"@@ ")


def read_hunks(cursor: Cursor) -> tuple[Hunk, ...]:
    hunks = []
    while cursor.peek().startswith(b"@@ "):
        hunks.append(_read_hunk(cursor))
    return tuple(hunks)


def _read_hunk(cursor: Cursor) -> Hunk:
    start = cursor.line
    header = _HEADER.match(cursor.take())
    if not header:
        raise cursor.error("this hunk header is not of the form `@@ -LINE,COUNT +LINE,COUNT @@`", start)
    old_start, old_left, new_start, new_left = (int(number or 1) for number in header.groups())
    lines = []
    assumed = 0
    while old_left or new_left:
        line = cursor.take()
        if not line and old_left == new_left <= _MAX_TRIMMED:
            line = b"\n"
            assumed = assumed + 1
        if line == b"\n" or line == b"\r\n" or line[:1] == b"\t":  # a context line whose space an editor trimmed
            line = b" " + line
        old_left -= line[:1] in (b" ", b"-")
        new_left -= line[:1] in (b" ", b"+")
        if line[:1] not in (b" ", b"-", b"+") or min(old_left, new_left) < 0:
            raise cursor.error(
                f"this hunk is truncated or miscounted: it stops matching its header at line {cursor.line - 1}", start
            )
        if cursor.peek().startswith(b"\\"):  # "\ No newline at end of file", in any language
            cursor.take()
            line = line.removesuffix(b"\n")
        lines.append(line)
    cursor.index -= assumed
    _refuse_surplus(cursor, start)
    if not any(line[:1] != b" " for line in lines):
        raise cursor.error("this hunk is truncated, or changes nothing", start)
    return Hunk(start, old_start, new_start, tuple(lines), assumed)


def _refuse_surplus(cursor: Cursor, start: int) -> None:
    """Raise if a hunk has lines past its count. `git apply` drops those in silence."""
    ahead = 0
    while cursor.peek(ahead)[:1] in (b" ", b"\n"):
        ahead += 1
    line = cursor.peek(ahead)
    is_header = _NOT_A_HUNK_LINE.match(line) or is_lone_header(line, cursor.peek(ahead + 1))
    if line[:1] in (b"+", b"-") and not is_header:
        raise cursor.error(
            f"this hunk has more lines than its header counts: line {cursor.line + ahead} would be left out", start
        )
