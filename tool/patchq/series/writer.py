"""The text of a patch. Where it replaces an older one, all that need not change stays as its author wrote it."""

import codecs
import email.utils
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from patchq.series.model import Author, Commit, Patch
from patchq.series.reader import clean_lines, is_saved_with_crlf

_POSTMARK = "From 0000000000000000000000000000000000000000 Mon Sep 17 00:00:00 2001\n"
_UTF8 = "MIME-Version: 1.0\nContent-Type: text/plain; charset=UTF-8\nContent-Transfer-Encoding: 8bit\n"
_OTHER_HEADER = re.compile(rb"^(?!From|Date:|Subject:|MIME-|Content-)[\w-]+:.*\n(?:[ \t].*\n)*", re.M | re.IGNORECASE)
_STAT = re.compile(rb"(^ .*\|.*\n)+ \d+ files? changed.*\n( (create|delete|rename|copy|mode|rewrite) .*\n)*", re.M)
_SIGNATURE = re.compile(rb"^-- \n[^-+ @\\\n].*\n+\Z", re.MULTILINE)


Text = tuple[bytes, Patch]  # a patch file's bytes, and what they say


@dataclass(frozen=True)
class Draft:
    author: Author
    message: str
    stat: bytes
    diff: bytes


def write_mail(draft: Draft) -> bytes:
    """Write a mail as `git format-patch --zero-commit --no-signature --no-encode-email-headers` would."""
    return _head(draft) + b"---\n" + draft.stat + b"\n" + draft.diff


def rewrite(draft: Draft, old: Commit, lines: list[bytes]) -> bytes:
    """Write a commit again, keeping what has not changed. `lines` are those of the file that `old` was read from."""
    at = old.layout
    if at is None:
        return write_mail(draft)
    head = b"".join(lines[at.start : at.notes])
    notes = b"".join(lines[at.notes : at.diff])
    if (draft.author, draft.message) != (old.author, old.message):
        if at.message == at.start and draft.author == old.author:
            head = draft.message.encode()
            if not notes:
                head += b"\n"
        else:
            head = _head(draft, b"".join(_OTHER_HEADER.findall(b"".join(lines[at.start : at.message]))))
            notes = notes or b"---\n" + draft.stat + b"\n"
    signature = _SIGNATURE.search(b"".join(lines[at.diff : at.end]))
    text = head + _STAT.sub(lambda _: draft.stat, notes) + draft.diff
    if signature:
        text += signature[0]
    return text


def merge_prose(start: Text, base: Text | None, ours: Text, theirs: Text, merge: Callable[..., bytes]) -> bytes:
    """Return the file `start` with what is in no commit merged from three versions, each of which has as many mails.

    That is a cover letter, mail headers such as `Cc`, and the notes below the `---` line.
    """
    parts = [_prose_and_rest(*text) if text else [] for text in (start, base, ours, theirs)]
    start_pieces, base_pieces, our_pieces, their_pieces = parts
    if not (start_pieces and our_pieces and their_pieces):
        return start[0]
    merged = list(start_pieces)
    for index in range(0, len(merged), 2):
        old = b""
        if base_pieces:
            old = base_pieces[index]
        if their_pieces[index] in (our_pieces[index], old):
            merged[index] = our_pieces[index]
        else:
            merged[index] = merge(old, our_pieces[index], their_pieces[index])
    if merged == start_pieces:
        return start[0]
    return saved_like(b"".join(merged), start[0])


def _prose_and_rest(data: bytes, patch: Patch) -> list[bytes]:
    """Cut a file into pieces, of which the first and then every other one is prose. No pieces if a mail is encoded."""
    lines = clean_lines(data)
    pieces = []
    done = 0
    for commit in patch.commits:
        at = commit.layout
        if at is None:
            return []
        header_end = max(at.message - 1, at.start)
        headers = b"".join(lines[at.start : header_end])
        has_separator = at.notes < at.diff and lines[at.notes].startswith(b"---")
        if has_separator:
            notes_start = at.notes + 1
        else:
            notes_start = at.diff
        notes = b"".join(lines[notes_start : at.diff])
        stat = _STAT.search(notes)
        if stat:
            around_stat = [notes[: stat.start()], stat[0], notes[stat.end() :]]
        else:
            around_stat = [notes, b"", b""]
        pieces += [b"".join(lines[done : at.start]), _OTHER_HEADER.sub(b"", headers)]
        pieces += [b"".join(_OTHER_HEADER.findall(headers)), b"".join(lines[header_end:notes_start])]
        pieces += [*around_stat, b"".join(lines[at.diff : at.end])]
        done = at.end
    return [*pieces, b"".join(lines[done:])]


def saved_like(text: bytes, old: bytes) -> bytes:
    """Return the text with the line ends and the byte-order mark that an editor gave the old file."""
    if is_saved_with_crlf(old):
        text = text.replace(b"\n", b"\r\n")
    if old.startswith(codecs.BOM_UTF8):
        text = codecs.BOM_UTF8 + text
    return text


def mail_date(author: Author) -> str:
    """Return the author's date as a mail has it, or "" if no mail can, though git takes any number."""
    try:
        date = datetime.fromtimestamp(author.time, datetime.strptime(author.zone, "%z").tzinfo)
    except (ValueError, OverflowError, OSError):
        return ""
    if author.time >= 0:
        return email.utils.format_datetime(date)
    return ""


def _head(draft: Draft, other_headers: bytes = b"") -> bytes:
    author = draft.author
    subject, _, body = draft.message.partition("\n\n")
    if re.search(r'[][()<>@,:;".\\]', author.name):
        name = f'"{email.utils.quote(author.name)}"'
    else:
        name = author.name
    sender = f"From: {name} <{author.email}>\n"
    headers = f"{_POSTMARK}{sender}Date: {mail_date(author)}\n"
    headers += f"Subject: [PATCH] {' '.join(subject.split())}\n"
    if body.startswith("From: "):  # it would be taken for the author
        body = f"{sender}\n{body}"
    if not (headers + body).isascii():
        headers += _UTF8
    return headers.encode() + other_headers + f"\n{body}".encode()
