"""Look at the lines that are in no diff, so that nothing which looks like a change is passed over in silence."""

import re

from patchq.series.context_hunks import STARS
from patchq.series.cursor import Cursor
from patchq.series.diff import refuse_missing_data
from patchq.series.offset import Note

_NORMAL_HUNK = re.compile(rb"\d+(,\d+)?[acd]\d+(,\d+)?\r?\n")
_AGAIN = "If that change is meant, make the patch again with `git diff --binary`. Otherwise remove the line."
_LOOKS_LIKE_A_CHANGE = {
    re.compile(rb"Only in .+: "): "a file is on one side of the diff only, and the patch neither adds nor removes it",
    re.compile(rb"(Files|Symbolic links) .+ and .+ differ\r?\n|File .+ is a .+ while file "): (
        "two files differ, and the patch does not say how"
    ),
    re.compile(rb"Cannot display: file marked as"): "a binary file differs, and the patch does not hold its content",
    re.compile(rb"Property changes on: "): "Subversion's properties are not applied",
    re.compile(rb"[ \t]+@@ -\d+(,\d+)? \+\d+(,\d+)? @@"): "this hunk is indented, so it is not applied",
}


def starts_stray_hunk(cursor: Cursor) -> bool:
    """Whether a hunk of any form starts here, where no header has named its file."""
    line = cursor.peek()
    if line.startswith(STARS):
        return bool(re.match(rb"\*\*\* \d+(,\d+)? \*{4}", cursor.peek(1)))
    return line.startswith((b"@@ -", b"@@@ -")) or _starts_normal_hunk(cursor)


def _starts_normal_hunk(cursor: Cursor) -> bool:
    return bool(_NORMAL_HUNK.fullmatch(cursor.peek())) and cursor.peek(1)[:1] in (b"<", b">")


def pass_over(cursor: Cursor) -> list[Note]:
    """Take one line that is in no diff. Raise if it holds a change, and give a note if it speaks of one."""
    if _starts_normal_hunk(cursor):
        remedy = "Make it again with `diff -u` or `git diff`."
        raise cursor.error("this is a diff without context lines or file headers", remedy=remedy)
    if starts_stray_hunk(cursor):
        raise cursor.error("this hunk follows neither a file header nor another hunk")
    refuse_missing_data(cursor)
    number, line = cursor.line, cursor.take()
    return [Note(cursor.file, number, text, _AGAIN) for kind, text in _LOOKS_LIKE_A_CHANGE.items() if kind.match(line)]


def reports_a_difference(line: bytes) -> bool:
    """Whether a line is one of those that `diff -r` writes in place of a diff, which may come before the first."""
    return bool(re.match(rb"Only in \S+: \S+\r?\n|(Binary files|Files|Symbolic links) \S+ and \S+ differ\r?\n", line))
