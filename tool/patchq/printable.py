"""Users' and children's text, made safe for a terminal or a report."""

import re

# What could steer a terminal, and what XML 1.0 forbids. A lone surrogate comes from a file name that is not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def without_colour(output: bytes) -> bytes:
    return re.sub(rb"\x1b\[[0-9;]*[mK]", b"", output)
