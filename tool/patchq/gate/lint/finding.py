"""What a rule reports."""

import re
from dataclasses import dataclass

from patchq.errors import PatchError
from patchq.series.folder import PatchFile


@dataclass(frozen=True)
class Finding:
    rule: str
    file: str  # from the patch folder
    line: int
    message: str
    remedy: str
    detail: str = ""
    other: str = ""  # the second patch, where it is about two
    level: str = ""


def from_error(rule: str, error: PatchError, remedy: str) -> Finding:
    """Turn an error into a finding. `remedy` serves where the error has none of its own."""
    return Finding(rule, error.file, error.line, error.cause, error.remedy or remedy, error.detail)


def line_of(file: PatchFile, header: str, value: str = "") -> int:
    """Return the line of a header or trailer that holds `value`, or else the subject's, or else the first."""
    for name, text in ((header, value), ("Subject", "")):
        pattern = f"^{re.escape(name)}:.*{re.escape(text)}".encode(errors="replace")
        match = re.search(pattern, file.data, re.IGNORECASE | re.MULTILINE)
        if match:
            return file.data.count(b"\n", 0, match.start()) + 1
    return 1
