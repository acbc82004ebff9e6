"""Find where upstream has moved the lines that a patch changes, as when it splits a file."""

import re
from dataclasses import dataclass
from functools import cached_property

from patchq.series.cursor import source_lines
from patchq.stack.replay.stretches import Lines, places_of
from patchq.stack.store.merge import is_text
from patchq.stack.store.objects import Store

# The lines of context above and below a change with which it is looked for, the surest first.
_CONTEXTS = [(12, 12), (6, 6), (3, 3), (6, 0), (0, 6), (1, 1), (3, 0), (0, 3)]
_LEAST_LINES = 3  # with a word in them, so that a match means something
_MOST_NEW_FILES = 150
_MOST_CHANGED_FILES = 12
_WORD = re.compile(rb"\w")


@dataclass(frozen=True)
class Move:
    """One of the patch's changes, for the file that has its lines now."""

    path: bytes
    needle: Lines  # the changed lines and their context, each without the space around it
    changed: range  # within the needle
    added: Lines
    indent: bytes  # that the needle's first line with text had

    def place_in(self, lines: Lines) -> tuple[range, Lines] | None:
        """Return which of a file's lines go, and what takes their place, indented as they are now."""
        places = places_of(self.needle, _bare(lines))
        if len(places) != 1:
            return None
        now = _indent(lines[places[0] :])
        kept = _shared_length(now, self.indent)
        gone = self.indent[kept:]
        new = now[kept:]
        added = [new + line.removeprefix(gone) if line.strip() else line for line in self.added]
        return range(places[0] + self.changed.start, places[0] + self.changed.stop), added


class MovedLines:
    """Looks in the files that differ between the tree `base` and upstream's tree `ours`."""

    def __init__(self, store: Store, base: str, ours: str, source: bytes) -> None:
        self._store = store
        self._base = base
        self._ours = ours
        self._source = source

    def find(self, old: Lines, changed: range, added: Lines) -> Move | None:
        """Return the one new place of a change to the old file's lines, whatever their indentation there."""
        bare = _bare(old)
        for above, below in _CONTEXTS:
            start = max(changed.start - above, 0)
            needle = bare[start : changed.stop + below]
            if sum(bool(_WORD.search(line)) for line in needle) < _LEAST_LINES or len(places_of(needle, bare)) > 1:
                continue
            paths = [path for path in self._files for _ in self._new_places(path, needle)]
            if len(paths) > 1:
                return None
            if paths:
                within = range(changed.start - start, changed.stop - start)
                return Move(paths[0], needle, within, added, _indent(old[start:]))
        return None

    def _new_places(self, path: bytes, needle: Lines) -> list[int]:
        """Return where a file has these lines, unless it is another file that had them before."""
        data = self._files[path]
        if not all(line in data for line in sorted(needle, key=len, reverse=True)):
            return []
        before = self._store.leaf(self._base, path)
        had_them = before and path != self._source and places_of(needle, _bare_file(self._store.data(before[1])))
        if had_them:
            return []
        return places_of(needle, _bare_file(data))

    @cached_property
    def _files(self) -> dict[bytes, bytes]:
        """The content of the nearest files that upstream has added, and of the nearest that it has changed."""
        store = self._store
        paths = self._changed_nearby()
        new = [path for path in paths if not store.leaf(self._base, path)][:_MOST_NEW_FILES]
        changed = [path for path in paths if store.leaf(self._base, path)][:_MOST_CHANGED_FILES]
        entries = ((path, store.leaf(self._ours, path)) for path in new + changed)
        return {path: store.data(entry[1]) for path, entry in entries if entry and is_text(store, entry)}

    def _changed_nearby(self) -> list[bytes]:
        """Return the files that upstream has added or changed, nearest first. Of many, only those in its top folder."""
        store = self._store
        paths = [path for path in store.differences(self._base, self._ours) if store.leaf(self._ours, path)]
        if len(paths) > _MOST_NEW_FILES:
            top = self._source[: self._source.find(b"/") + 1]
            paths = [path for path in paths if path.startswith(top)]
        return sorted(paths, key=lambda path: -_shared_length(path, self._source))


def _shared_length(one: bytes, other: bytes) -> int:
    """Return the length of the start that two texts share."""
    return next((i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _bare(lines: Lines) -> Lines:
    return list(map(bytes.strip, lines))


def _bare_file(data: bytes) -> Lines:
    return list(map(bytes.strip, source_lines(data)))


def _indent(lines: Lines) -> bytes:
    line = next(line for line in lines if line.strip())
    return line[: len(line) - len(line.lstrip())]
