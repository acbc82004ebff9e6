"""The trailers in which a patch excuses a hunk, or says that it changes one of upstream's tests."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from patchq.series.model import FileChange, Hunk
from patchq.treepath import show

_EXCUSE = re.compile(r'(?:"(?P<quoted>[^"]+)"|(?P<path>\S+))(?: +"(?P<text>.+?)")? +\((?P<reason>.*\S.*)\)')
_CHANGED_TEST = re.compile(r"(?P<name>\S.*?) +\((?P<reason>.*\S.*)\)")


@dataclass(frozen=True)
class Excuse:
    """`Untested-Hunk: PATH "TEXT" (REASON)`. With no text, it is for all hunks of that file."""

    path: str
    text: str
    reason: str

    def covers(self, change: FileChange, hunk: Hunk | None) -> bool:
        hunks = change.hunks
        if hunk:
            hunks = (hunk,)
        lines = [show(line[1:]) for each in hunks for line in each.lines if not line.startswith(b" ")]
        has_text = not self.text or any(_squeezed(self.text) in _squeezed(line) for line in lines)
        return has_text and self.path in map(show, (change.path, *change.other_paths))


@dataclass(frozen=True)
class ChangedTest:
    """`Changes-Test: NAME (REASON)`. The name may have wildcards, and may leave out the suites and the class."""

    name: str
    reason: str

    def covers(self, names: list[str]) -> bool:
        """Whether it is for the test that has these suites, this class and this name."""
        endings = [list(filter(None, names[start:])) for start in range(len(names))]
        spellings = {
            mark.join(own) for ending in endings for own in (ending, dict.fromkeys(ending)) for mark in ("::", ".")
        }
        return any(name == self.name or fnmatchcase(name, self.name) for name in spellings)


def read_excuse(value: str) -> Excuse | None:
    match = _EXCUSE.fullmatch(value.strip())
    if not match:
        return None
    return Excuse(match["quoted"] or match["path"], match["text"] or "", match["reason"])


def read_changed_test(value: str) -> ChangedTest | None:
    match = _CHANGED_TEST.fullmatch(value.strip())
    if not match:
        return None
    return ChangedTest(match["name"], match["reason"])


def _squeezed(text: str) -> str:
    """Return the text with single spaces, as a trailer may have been folded."""
    return " ".join(text.split())
