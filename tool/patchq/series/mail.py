"""The envelope that `git format-patch` puts around a message and a diff."""

import email
import email.utils
import itertools
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from email.errors import MessageError
from email.header import decode_header, make_header

from patchq.series.cursor import Cursor, split_lines
from patchq.series.model import Author

# The whole postmark, as a message may well have a line that begins with "From ".
_POSTMARK = re.compile(rb"From \S+ +\w{3} \w{3} +\d+ \d\d:\d\d:\d\d \d{4}\n")
STAT_SUMMARY = re.compile(rb" \d+ files? changed\b.*\n")
_HEADER = re.compile(rb"[\w-]+:[ \t\n]")
# Other brackets, such as [SYCL], belong to the subject, as with `git am --keep-non-patch`.
_SUBJECT_PREFIX = re.compile(r"^(?:[Rr][Ee]: ?)*((?:\[[^\]]*\] ?)*?)\[(?=[^\]]*PATCH)[^\]]*\] ?")
_DEP3_AUTHOR = re.compile(r"^(?:Author|From): *(.*@.*)", re.MULTILINE)
_UNREADABLE = (LookupError, ValueError, OverflowError, MessageError)


@dataclass(frozen=True)
class Mail:
    author: Author
    subject: str
    charset: str
    body: Cursor


def split_mails(file: str, lines: list[bytes]) -> list[Cursor]:
    starts = [i for i in range(1, len(lines) - 1) if _POSTMARK.fullmatch(lines[i]) and _HEADER.match(lines[i + 1])]
    spans = list(itertools.pairwise([0, *starts, len(lines)]))
    starts = sorted(starts + [start for first, end in spans for start in _joined_mails(lines, first, end)])
    return [Cursor(file, lines[a:b], a + 1) for a, b in itertools.pairwise([0, *starts, len(lines)])]


def _joined_mails(lines: list[bytes], first: int, end: int) -> list[int]:
    """Return where mails begin that have no postmark: at headers which follow a diff and lead to a diffstat.

    Without a diffstat, no diff can be taken for a quotation, and the mails are read as one.
    """
    starts = []
    headers = None  # the latest that follow a diff
    follows_diff = is_mail = False
    for index in range(first, end):
        line = lines[index]
        if line.startswith(b"@@ -"):
            follows_diff = is_mail
            headers = None
        elif line.startswith(b"Subject:"):
            is_mail = True
            if follows_diff:
                follows_diff = False
                headers = index
                while _HEADER.match(lines[headers - 1]) or lines[headers - 1].startswith(b"From "):
                    headers -= 1
        elif headers is not None and STAT_SUMMARY.fullmatch(line):
            starts.append(headers)
            headers = None
    return starts


def read_mail(cursor: Cursor) -> Mail | None:
    """Read a mail's headers. If there are none, return None and leave the cursor where it was."""
    ahead = int(cursor.peek().startswith(b"From "))
    block: list[bytes] = []
    while _HEADER.match(cursor.peek(ahead)) or (block and cursor.peek(ahead)[:1] in (b" ", b"\t")):
        block.append(cursor.peek(ahead))
        ahead += 1
    headers = email.message_from_string(b"".join(block).decode(errors="replace"))
    if "Subject" not in headers:
        return None
    start = cursor.line
    cursor.index += ahead
    if headers.get_content_maintype() == "multipart":
        raise cursor.error("the patch is a mail attachment", start, "Make it again without --attach or --inline.")
    if headers.get("Content-Transfer-Encoding", "").lower() in ("quoted-printable", "base64"):
        headers.set_payload(b"".join(cursor.lines[cursor.index :]).decode("ascii", errors="surrogateescape"))
        payload = headers.get_payload(decode=True)
        assert isinstance(payload, bytes)
        cursor = Cursor(cursor.file, split_lines(payload), cursor.line)
    try:
        sender = headers.get("From") or headers.get("Author", "")
        # With --from, the headers name whoever sends the patch, and the body's first line names its author.
        while cursor.peek() == b"\n":
            cursor.take()
        if re.fullmatch(rb"From: .*<.*>\n", cursor.peek()):
            sender = cursor.take()[6:].decode(errors="replace")
        charset = headers.get_content_charset("utf-8")
        b"x".decode(charset, errors="replace")
        subject = _SUBJECT_PREFIX.sub(r"\1", _decode(headers["Subject"]))
        return Mail(_author(sender, headers.get("Date", "")), subject, charset, cursor)
    except _UNREADABLE as error:
        raise cursor.error(f"the mail's headers cannot be read: {error}", start) from None


def author_in_prose(text: str) -> Author:
    """Return the author that a DEP-3 header names."""
    with suppress(*_UNREADABLE):
        match = _DEP3_AUTHOR.search(text)
        if match:
            return _author(match[1].partition(">,")[0], "")
    return Author()


def _decode(value: str) -> str:
    unfolded = " ".join(value.split())
    return re.sub(r"=\?\S+\?=( =\?\S+\?=)*", lambda words: str(make_header(decode_header(words[0]))), unfolded)


def _author(sender: str, date: str) -> Author:
    author = Author()
    name, bracket, address = sender.rpartition("<")
    if bracket:
        name = email.utils.unquote(name.strip())
    else:
        name, address = email.utils.parseaddr(sender)
    name, address = (re.sub("[<>\n\0]", "", _decode(part)).strip() for part in (name, address))
    if name or address:
        author = replace(author, name=name or address, email=address)
    parsed = email.utils.parsedate_tz(date)
    if parsed:
        minutes = (parsed[9] or 0) // 60
        sign = "-" if minutes < 0 else "+"
        zone = f"{sign}{abs(minutes) // 60:02}{abs(minutes) % 60:02}"
        author = replace(author, time=max(email.utils.mktime_tz((*parsed[:9], minutes * 60)), 0), zone=zone)
    return author
