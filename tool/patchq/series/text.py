"""Apply text hunks: with exact context, wherever `git apply` or GNU patch would put them."""

from dataclasses import dataclass, field, replace

from patchq import limits
from patchq.errors import HunkError, PatchError
from patchq.series.cursor import source_lines
from patchq.series.mismatch import explain
from patchq.series.model import FileChange, Hunk, blob_id
from patchq.series.offset import Fuzzed, Note, Offset
from patchq.series.placement import Free, context_of, place_as_git, place_as_gnu, place_with_fuzz
from patchq.treepath import show

MAX_FUZZ = 3


@dataclass
class Remarks:
    """All that there is to say of where hunks went."""

    offsets: list[Offset] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    fuzzed: list[Fuzzed] = field(default_factory=list)


def apply_hunks(file: str, change: FileChange, data: bytes, remarks: Remarks, fuzz: int = 0) -> bytes:
    if not change.hunks:
        return data
    if len(data) > limits.LINES.most and data.count(b"\n") > limits.LINES.most:
        raise PatchError(file, change.line, f"{show(change.source)} is longer than the limit of {limits.LINES}")
    target = _Target(file, change, data, remarks)
    is_fuzzed = False  # then the rest are placed by GNU patch's rules alone, so that they stay in their order
    for number, hunk in enumerate(change.hunks, 1):
        if is_fuzzed or not target.apply_exactly(hunk):
            is_fuzzed = True
            if not (fuzz and target.apply_with_fuzz(hunk, fuzz)):
                raise target.failure(number, hunk)
    return target.result()


class _Target:
    """A file that takes one hunk after another."""

    def __init__(self, file: str, change: FileChange, data: bytes, remarks: Remarks) -> None:
        self._file = file
        self._change = change
        self._remarks = remarks
        self._is_empty = not data
        self.lines = list(source_lines(data))
        self._free: Free = list(self.lines)
        self._grown = 0  # the lines that the hunks so far have added
        self._taken_out: tuple[int, Hunk] | None = None  # with the line at which it now starts
        self._drift = 0  # how far the last hunk was from its `-` line, which GNU patch expects of the next too
        self._frozen = 0  # where the last hunk's change ends

    def apply_exactly(self, hunk: Hunk) -> bool:
        for reading in self._readings(hunk):
            start = self._place(reading)
            if start is not None:
                offset = start - _by_new_line(hunk)
                if offset and reading.new:
                    self._remarks.offsets.append(Offset(self._file, hunk.line, show(self._change.path), offset))
                self._drift = start - self._by_old_line(hunk)
                self._replace(start, reading)
                return True
        return False

    def apply_with_fuzz(self, hunk: Hunk, most: int) -> bool:
        found = self._find_with_fuzz(hunk, most)
        if not found:
            return False
        start, rest, fuzz = found
        if fuzz or not self._remarks.fuzzed:  # with none, it overlaps the hunk before, which must show too
            self._remarks.fuzzed.append(Fuzzed(self._file, hunk.line, show(self._change.path), start + 1, fuzz))
        self._drift = start - (context_of(hunk)[0] - context_of(rest)[0]) - self._by_old_line(hunk)
        self._replace(start, rest)
        return True

    def result(self) -> bytes:
        if not self._taken_out:
            return b"".join(self.lines)
        start, hunk = self._taken_out
        return b"".join([*self.lines[:start], *hunk.old, *self.lines[start + len(hunk.new) :]])

    def failure(self, number: int, hunk: Hunk) -> HunkError:
        line, cause, columns = explain(self.lines, hunk, _by_new_line(hunk))
        if hunk.assumed:
            cause = "the patch is truncated, and the lines that it lacks are not blank ones"
        where = f"hunk {number} does not apply to {show(self._change.path)}:{line}"
        found = self._find_with_fuzz(hunk, MAX_FUZZ)
        return HunkError(
            self._file,
            hunk.line,
            f"{where}: {cause}",
            detail=columns,
            fuzz=found[2] if found else 0,
            has_id=bool(self._change.old_id),
        )

    def _by_old_line(self, hunk: Hunk) -> int:
        """Return where the hunk's `-` line puts it. With no old lines, that is the line after which it goes."""
        return hunk.old_start - bool(hunk.old) + self._grown

    def _place(self, hunk: Hunk) -> int | None:
        by_old_line = self._by_old_line(hunk)
        git = place_as_git(self._free, hunk, _by_new_line(hunk))
        if git == by_old_line and not self._drift:
            return git
        gnu = place_as_gnu(self._free, hunk, by_old_line + self._drift)
        if git is None and not hunk.old and gnu is not None:
            if hunk.old_start == 0 and len(self._change.hunks) == 1:  # this is meant to make the file
                return None
            self._note(hunk, "this hunk has no context lines, so only its line number places it")
        if git is None or gnu is None or git == gnu:
            if git is None:
                return gnu
            return git
        # Taking a hunk out by hand spoils the `+` lines of those below it, and never their `-` lines.
        if gnu == by_old_line:
            taken = gnu
            tool = "GNU patch"
        else:
            taken = git
            tool = "git apply"
        places = (
            f"`git apply` puts this hunk at line {git + 1} of {show(self._change.path)}, and GNU patch at {gnu + 1}"
        )
        self._note(hunk, f"{places}. It went where {tool} puts it")
        return taken

    def _find_with_fuzz(self, hunk: Hunk, most: int) -> tuple[int, Hunk, int] | None:
        expected = self._by_old_line(hunk) + self._drift
        places = (
            place_with_fuzz(self.lines, reading, expected, self._frozen, most) for reading in self._readings(hunk)
        )
        return next(filter(None, places), None)

    def _readings(self, hunk: Hunk) -> list[Hunk]:
        """List the hunk's forms to try. One saved with CRLF may be for a CRLF file, which a new file's id can show."""
        if not self._change.line_ends_lost:
            return [hunk]
        crlf = replace(hunk, lines=tuple(line.replace(b"\n", b"\r\n") for line in hunk.lines))
        new_id = self._change.new_id
        if self._is_empty and new_id and blob_id(b"".join(crlf.new)).startswith(new_id):
            return [crlf]
        return [hunk, crlf]

    def _replace(self, start: int, hunk: Hunk) -> None:
        old = hunk.old
        new = hunk.new
        self.lines[start : start + len(old)] = new
        self._free[start : start + len(old)] = [None] * len(new)
        self._grown += len(new) - len(old)
        self._frozen = start + len(new) - context_of(hunk)[1]
        if hunk.is_taken_out:
            self._taken_out = start, hunk
        elif self._taken_out and start < self._taken_out[0]:
            self._taken_out = self._taken_out[0] + len(new) - len(old), self._taken_out[1]

    def _note(self, hunk: Hunk, message: str) -> None:
        self._remarks.notes.append(Note(self._file, hunk.line, message))


def _by_new_line(hunk: Hunk) -> int:
    return max(hunk.new_start - 1, 0)
