"""From the bytes of a patch file to a `Patch`: undo what an editor did, and tell the message from the diff.

The lines that are in no diff are looked at too, so that nothing which looks like a change is passed over in silence.
"""

import codecs
import re
from dataclasses import replace
from pathlib import PurePosixPath

from patchq import limits
from patchq.errors import EmptyPatchError, PatchError
from patchq.series.context_hunks import STARS
from patchq.series.cursor import Cursor, split_lines
from patchq.series.diff import GIT, pass_over_stray_header, read_change, refuse_missing_data, starts_change
from patchq.series.mail import STAT_SUMMARY, author_in_prose, read_mail, split_mails
from patchq.series.model import Commit, FileChange, Layout, Patch
from patchq.series.offset import Note

_SEPARATOR = re.compile(rb"---[ \t]*\n")
# What quilt, svn and `diff -r` write above a file's diff. It is no part of the message.
_PREAMBLE = re.compile(rb"Index: \S|={67}\n|diff -(?!-git )|Only in .*: ")
# Lines that git ends in LF whatever the source file uses.
_STRUCTURE_IN_CRLF = re.compile(rb"^(\xef\xbb\xbf)?(diff --git |\+\+\+ ).*\r$", re.MULTILINE)
_STRUCTURE_IN_LF = re.compile(rb"^(diff --git |@@ -).*(?<!\r)\n", re.MULTILINE)


_CONFLICT = re.compile(rb"^<{7} .*\n(?=(?s:.*?)^={7}\r?$(?s:.*?)^>{7} )", re.MULTILINE)
_QUOTING = "Indent a diff that is only quoted, and put one that is meant below the `---` line."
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


def read_patch(file: str, data: bytes, strip: int = 1) -> Patch:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        remedy = "Make it again with `git format-patch` or `git diff --output=FILE`."
        raise PatchError(
            file, 1, "the file is UTF-16, as PowerShell's `>` writes it, and a patch is bytes", remedy=remedy
        )
    if b"\r" in data and b"\n" not in data:
        raise PatchError(file, 1, "its lines end in CR alone, and must end in LF or CRLF")
    if data.count(b"\n") > limits.LINES.most:
        raise PatchError(file, 1, f"the file is longer than the limit of {limits.LINES}")
    notes: list[Note] = []
    try:
        commits = [_read_commit(cursor, strip, notes) for cursor in split_mails(file, clean_lines(data))]
    except PatchError:
        _refuse_conflict_markers(file, data, 0)
        raise
    commits = [commit for commit in commits if commit.changes]  # a cover letter has none
    # A message may quote a conflict.
    last_message_end = 0
    if commits and commits[-1].layout:
        last_message_end = commits[-1].layout.notes
    _refuse_conflict_markers(file, data, last_message_end)
    if not commits:
        raise EmptyPatchError(file, 1, "the file holds no diff", remedy="Make the patch again, or remove the file.")
    if is_saved_with_crlf(data):
        for index, commit in enumerate(commits):
            changes = tuple(replace(change, line_ends_lost=True) for change in commit.changes)
            commits[index] = replace(commit, changes=changes)
    return Patch(file, tuple(commits), strip, tuple(notes))


def _refuse_conflict_markers(file: str, data: bytes, from_line: int) -> None:
    if b"<<<<<<< " not in data:
        return
    offset = len(b"".join(split_lines(data)[:from_line]))
    start = _CONFLICT.search(data, offset)
    if start:
        remedy = "Run `patchq resolve`, which merges the patched sources instead."
        line = data.count(b"\n", 0, start.start()) + 1
        raise PatchError(file, line, "a merge has left conflict markers in this patch file", remedy=remedy)


def is_saved_with_crlf(data: bytes) -> bool:
    return b"\r" in data and bool(_STRUCTURE_IN_CRLF.search(data)) and not _STRUCTURE_IN_LF.search(data)


def clean_lines(data: bytes) -> list[bytes]:
    """Return the file's lines as they were before an editor saved it."""
    text = data.removeprefix(codecs.BOM_UTF8)
    if not text.endswith(b"\n"):
        text += b"\n"
    if is_saved_with_crlf(data):
        text = text.replace(b"\r\n", b"\n")
    return split_lines(text)


def _read_commit(cursor: Cursor, strip: int, notes: list[Note]) -> Commit:
    first = cursor.line - 1
    while cursor.peek() == b"\n":
        cursor.take()
    mail = read_mail(cursor)
    body = mail.body if mail else cursor
    start = body.index
    end = None
    if mail:
        end = _find_separator_by_stat(body)
    if end is None:
        end = _find_message_end(body, strip, is_mail=mail is not None)
    is_separated = end < len(body.lines) and bool(_SEPARATOR.fullmatch(body.lines[end]))
    body.index = start
    notes += _look_at_message(body, end, is_mail=mail is not None)
    changes = _read_changes(body, strip, notes, may_quote=mail is not None and not is_separated)
    diff = end
    if changes:
        diff = changes[0].line - body.line + body.index
    while diff > start and _PREAMBLE.match(body.lines[diff - 1]):
        diff -= 1
    end = min(end, diff)
    prose = b"".join(body.lines[start:end])
    if mail:
        text = mail.subject + "\n\n" + prose.decode(mail.charset, errors="replace")
        message_start = first + start
    else:
        text = prose.decode("utf-8", errors="replace")
        message_start = first
    message = tidy(text) or f"{PurePosixPath(cursor.file).stem}\n"
    layout = Layout(first, message_start, first + end, first + diff, first + len(body.lines))
    if mail:
        author = mail.author
    else:
        author = author_in_prose(message)
    return Commit(author, message, tuple(changes), layout if body is cursor else None)


def _look_at_message(cursor: Cursor, end: int, is_mail: bool) -> list[Note]:
    """Move the cursor to the end of the message, and say what in it looks like a change."""
    notes = []
    is_quoting = False
    while cursor.index < end:
        if not is_mail and _reports_a_difference(cursor.peek()):
            notes += _passed_over_in_prose(cursor)
            continue
        if starts_change(cursor) and not is_quoting:
            message = "this diff is above the `---` line, so it is part of the message, and is not applied"
            notes.append(Note(cursor.file, cursor.line, message, _QUOTING))
            is_quoting = True
        cursor.take()
    return notes


def _passed_over_in_prose(cursor: Cursor) -> list[Note]:
    """Pass over a line above the first diff. One about a binary file may be prose there, so it is no error."""
    line = cursor.line
    try:
        return _pass_over(cursor)
    except PatchError as error:
        cursor.take()
        return [Note(cursor.file, line, error.cause, error.remedy)]


def _read_changes(cursor: Cursor, strip: int, notes: list[Note], may_quote: bool) -> list[FileChange]:
    """Read every change from here to the end. With `may_quote`, nothing marks the end of the message."""
    changes: list[FileChange] = []
    has_prose = False  # since the last change
    while line := cursor.peek():
        if not starts_change(cursor):
            has_prose |= bool(changes and line.strip()) and not _PREAMBLE.match(line)
            notes += _pass_over(cursor)
            continue
        number = cursor.line
        if changes and pass_over_stray_header(cursor, strip):
            message = "the file ends in a header with no hunk. It changes nothing, so see that no hunk is missing"
            notes.append(Note(cursor.file, number, message))
            break
        if may_quote and has_prose and line.startswith(GIT):
            message = "prose follows this diff, so the message may only quote it. It was applied, as by `git am`"
            notes.append(Note(cursor.file, changes[-1].line, message, _QUOTING))
            may_quote = False
        changes.append(read_change(cursor, strip))
        has_prose = False
    return changes


def _find_separator_by_stat(cursor: Cursor) -> int | None:
    """Find the `---` line above the diffstat. Whatever the message quotes, even half a diff, lies above that."""
    lines = cursor.lines
    found = separator = summary = None
    for i in range(cursor.index, len(lines)):
        if lines[i][:1] in (b" ", b"\n"):
            if separator is not None and STAT_SUMMARY.fullmatch(lines[i]):
                summary = i
            continue
        if summary is not None and lines[i].startswith(GIT):
            if found is not None:
                raise cursor.error(
                    "a second diffstat: the diff above it may be quoted, or may be a patch of its own",
                    cursor.line + summary - cursor.index,
                    remedy="Indent a quoted patch, or give each patch its own file.",
                )
            found = separator
        if _SEPARATOR.fullmatch(lines[i]):
            separator = i
        summary = None
    return found


def _find_message_end(cursor: Cursor, strip: int, is_mail: bool) -> int:
    """Find the first `---` line outside every hunk with a diff below it, or else the start of the first diff.

    Only a mail can quote a diff above that line.
    """
    first_change = separator = None
    while line := cursor.peek():
        if starts_change(cursor) or _starts_stray_hunk(cursor):
            if separator is not None:
                return separator
            if not is_mail:
                return cursor.index
            if first_change is None:
                first_change = cursor.index
        if starts_change(cursor):
            if not pass_over_stray_header(cursor, strip):
                read_change(cursor, strip)
            continue
        if separator is None and _SEPARATOR.fullmatch(line):
            separator = cursor.index
        cursor.take()
    if first_change is None:
        return cursor.index
    return first_change


def tidy(message: str) -> str:
    """Remove trailing space and surplus blank lines, as `git stripspace` does."""
    text = "\n".join(line.rstrip() for line in message.replace("\0", "").split("\n")).strip("\n")
    if not text:
        return ""
    return re.sub(r"\n{3,}", "\n\n", text) + "\n"


def _starts_stray_hunk(cursor: Cursor) -> bool:
    """Whether a hunk of any form starts here, where no header has named its file."""
    line = cursor.peek()
    if line.startswith(STARS):
        return bool(re.match(rb"\*\*\* \d+(,\d+)? \*{4}", cursor.peek(1)))
    return line.startswith((b"@@ -", b"@@@ -")) or _starts_normal_hunk(cursor)


def _starts_normal_hunk(cursor: Cursor) -> bool:
    return bool(_NORMAL_HUNK.fullmatch(cursor.peek())) and cursor.peek(1)[:1] in (b"<", b">")


def _pass_over(cursor: Cursor) -> list[Note]:
    """Take one line that is in no diff. Raise if it holds a change, and give a note if it speaks of one."""
    if _starts_normal_hunk(cursor):
        remedy = "Make it again with `diff -u` or `git diff`."
        raise cursor.error("this is a diff without context lines or file headers", remedy=remedy)
    if _starts_stray_hunk(cursor):
        raise cursor.error("this hunk follows neither a file header nor another hunk")
    refuse_missing_data(cursor)
    number = cursor.line
    line = cursor.take()
    return [Note(cursor.file, number, text, _AGAIN) for kind, text in _LOOKS_LIKE_A_CHANGE.items() if kind.match(line)]


def _reports_a_difference(line: bytes) -> bool:
    """Whether a line is one of those that `diff -r` writes in place of a diff, which may come before the first."""
    return bool(re.match(rb"Only in \S+: \S+\r?\n|(Binary files|Files|Symbolic links) \S+ and \S+ differ\r?\n", line))
