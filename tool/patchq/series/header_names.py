"""Read the names in a diff's headers, which tools write with quotes, time stamps and leading folders."""

import codecs
import re
from dataclasses import dataclass

_QUOTED = re.compile(rb'"((?:[^"\\]|\\[0-3][0-7]{2}|\\[abtnvfr"\\])*)"')
# What stands behind a name where the tab before it has become spaces.
_STAMP = re.compile(rb" +(\d{2,4}[-/]\d\d[-/]\d\d[ T]|\w{3},? +\w+ +\w+ +\d|\((revision \d|working copy|nonexistent))")
_EPOCH = re.compile(
    rb"\s(1970-01-01 \d\d:\d\d:00(\.0+)? \+|1969-12-31 \d\d:\d\d:00(\.0+)? -)\d\d:?\d\d|\sThu Jan +1 00:00:00 1970"
)


@dataclass(frozen=True)
class HeaderName:
    """One side of a diff, after -p has taken `prefix` off."""

    path: bytes
    prefix: bytes
    is_too_shallow: bool = False  # it has fewer folders than -p takes off
    is_absolute: bool = False
    first_word: bytes = b""  # the path as GNU patch reads it, where that differs


def unquote(name: bytes) -> bytes:
    match = _QUOTED.fullmatch(name)
    if match:
        return codecs.decode(match[1], "unicode_escape").encode("latin-1")
    return name


def stripped(name: bytes, strip: int) -> HeaderName:
    """Take `strip` leading folders off a name, and any `./` and doubled slash out of the rest."""
    if strip:
        parts = re.split(rb"/+", name, maxsplit=strip)
    else:
        parts = [name]
    path = re.sub(rb"/{2,}", b"/", re.sub(rb"(?<![^/])\./+", b"", parts[-1]))
    return HeaderName(path, name.removesuffix(parts[-1]), len(parts) <= strip, name.startswith(b"/"))


def read_name(line: bytes, strip: int) -> HeaderName | None:
    """Return the name in a `---`, `+++` or `***` line, or None if the file is absent on that side."""
    text, tab, _ = line[4:].rstrip(b"\r\n").lstrip(b" ").partition(b"\t")
    quoted = _QUOTED.match(text)
    if quoted:
        return stripped(unquote(quoted[0]), strip)
    stamp = not tab and _STAMP.search(text)
    if stamp:
        text = text[: stamp.start()]
    word = text.partition(b" ")[0]
    if word == b"/dev/null":
        return None
    name = stripped(text, strip)
    if word == text:
        return name
    short = word
    if tab:
        short = text.rstrip(b" ")
    return HeaderName(name.path, name.prefix, name.is_too_shallow, name.is_absolute, stripped(short, strip).path)


def is_at_epoch(line: bytes) -> bool:
    """Whether the line has the time stamp by which `diff -N` marks an absent file."""
    return bool(_EPOCH.search(line))


def read_git_names(header: bytes, strip: int) -> tuple[HeaderName, HeaderName] | None:
    """Return the names in `a/NAME b/NAME`, if they are one path. As it may hold spaces, split where both agree."""
    for space in re.finditer(b" ", header):
        left, right = (stripped(unquote(side), strip) for side in (header[: space.start()], header[space.end() :]))
        if left.path == right.path:
            return left, right
    return None
