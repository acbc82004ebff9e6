"""The text of a patch. Where it replaces an older one, all that need not change stays as its author wrote it."""

import codecs
import email.utils
import re
from dataclasses import dataclass
from datetime import datetime

from patchq.series.model import Author, Commit
from patchq.series.reader import is_saved_with_crlf

_POSTMARK = "From 0000000000000000000000000000000000000000 Mon Sep 17 00:00:00 2001\n"
_UTF8 = "MIME-Version: 1.0\nContent-Type: text/plain; charset=UTF-8\nContent-Transfer-Encoding: 8bit\n"
_OTHER_HEADER = re.compile(rb"^(?!From|Date:|Subject:|MIME-|Content-)[\w-]+:.*\n(?:[ \t].*\n)*", re.M | re.IGNORECASE)
_STAT = re.compile(rb"(^ .*\|.*\n)+ \d+ files? changed.*\n( (create|delete|rename|copy|mode|rewrite) .*\n)*", re.M)
_SIGNATURE = re.compile(rb"^-- \n[^-+ @\\\n].*\n+\Z", re.MULTILINE)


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
    if (at := old.layout) is None:
        return write_mail(draft)
    head, notes = b"".join(lines[at.start : at.notes]), b"".join(lines[at.notes : at.diff])
    if (draft.author, draft.message) != (old.author, old.message):
        if at.message == at.start and draft.author == old.author:
            head = draft.message.encode() + (b"" if notes else b"\n")
        else:
            head = _head(draft, b"".join(_OTHER_HEADER.findall(b"".join(lines[at.start : at.message]))))
            notes = notes or b"---\n" + draft.stat + b"\n"
    signature = _SIGNATURE.search(b"".join(lines[at.diff : at.end]))
    return head + _STAT.sub(lambda _: draft.stat, notes) + draft.diff + (signature[0] if signature else b"")


def saved_like(text: bytes, old: bytes) -> bytes:
    """Return the text with the line ends and the byte-order mark that an editor gave the old file."""
    text = text.replace(b"\n", b"\r\n") if is_saved_with_crlf(old) else text
    return codecs.BOM_UTF8 * old.startswith(codecs.BOM_UTF8) + text


def mail_date(author: Author) -> str:
    """Return the author's date as a mail has it, or "" if no mail can, though git takes any number."""
    try:
        date = datetime.fromtimestamp(author.time, datetime.strptime(author.zone, "%z").tzinfo)
    except (ValueError, OverflowError, OSError):
        return ""
    return email.utils.format_datetime(date) if author.time >= 0 else ""


def _head(draft: Draft, other_headers: bytes = b"") -> bytes:
    author = draft.author
    subject, _, body = draft.message.partition("\n\n")
    name = f'"{email.utils.quote(author.name)}"' if re.search(r'[][()<>@,:;".\\]', author.name) else author.name
    sender = f"From: {name} <{author.email}>\n"
    headers = f"{_POSTMARK}{sender}Date: {mail_date(author)}\n"
    headers += f"Subject: [PATCH] {' '.join(subject.split())}\n"
    if body.startswith("From: "):  # it would be taken for the author
        body = f"{sender}\n{body}"
    return f"{headers}{_UTF8 * (not (headers + body).isascii())}".encode() + other_headers + f"\n{body}".encode()
