"""Set a patch's changes beside the coverage of the whole series."""

import bisect
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

import pygit2

from patchq.build.incremental import HEADERS
from patchq.gate.discover.report import ChangedLine, Row, some_of
from patchq.gate.inert import C_FAMILY
from patchq.lab.coverage import Coverage, FileCoverage
from patchq.series.model import SUBMODULE
from patchq.stack.store.layers import Layer
from patchq.stack.store.objects import Store
from patchq.treepath import show

_NO_CODE = re.compile(rb"[\s{};]*(//.*|/\*((?!\*/).)*(\*/)?|\*(\s.*|/)?)?\s*")
_DIRECTIVE = re.compile(rb"\s*#")
_GIVES_A_VALUE = re.compile(rb"\s*#(?!\s*include)|.*=")  # unlike a prototype, a type or an include
_PROSE = re.compile(r".*\.(md|rst|adoc)|(README|CHANGE|NEWS|AUTHORS|LICENSE|CONTRIBUT)\w*(\.txt)?")


@dataclass(frozen=True)
class CountedSource:
    """A file of the whole series, with its coverage. Lines are numbered from 1."""

    lines: list[bytes]
    coverage: FileCoverage

    def has_run(self, number: int) -> bool | None:
        """Whether a line has run. One with no count of its own takes that of the code around it, if that is clear."""
        if _has(self.coverage.run, number):
            return True
        first = number
        while first > 1 and self.lines[first - 2].rstrip().endswith((b",", b"(")):
            first -= 1
        statement_has_run = any(_has(self.coverage.run, line) for line in range(first, number))
        if _has(self.coverage.idle, number):
            # On an argument's line, gcc may count only the code that cleans up after an exception.
            return None if statement_has_run else False
        return statement_has_run or self.has_run_below(number)

    def has_run_below(self, number: int) -> bool | None:
        """Whether the place below a line was passed. None outside a function, and where a branch may end there."""
        neighbours = self.neighbours(number)
        if not neighbours:
            return None
        before, after = neighbours
        if any(map(_DIRECTIVE.match, self.lines[before : after - 1])):  # the preprocessor may have left it out
            return None
        has_run = _has(self.coverage.run, before)
        return has_run if has_run == _has(self.coverage.run, after) else None

    def neighbours(self, number: int) -> tuple[int, int] | None:
        """Return the lines with counts that lie around the place below a line, if both are in one function."""
        at = bisect.bisect_right(self._counted, number)
        if not 0 < at < len(self._counted):
            return None
        before = self._counted[at - 1]
        after = self._counted[at]
        return None if any(before < start <= after for start in self.coverage.starts) else (before, after)

    @cached_property
    def _counted(self) -> list[int]:
        return sorted([*self.coverage.run, *self.coverage.idle])


def _has(numbers: list[int], number: int) -> bool:
    at = bisect.bisect_left(numbers, number)
    return numbers[at : at + 1] == [number]


@dataclass
class Reach:
    """What the coverage shows of one patch. Paths under `test.keep` are only in its diff."""

    diff: list[str] = field(default_factory=list)
    lines: list[ChangedLine] = field(default_factory=list)  # the changed lines of which it is known whether they run
    unread: list[str] = field(default_factory=list)  # the files that the build leaves alone
    unknown: list[str] = field(default_factory=list)  # for each file that no count speaks for, why
    uncounted: list[str] = field(default_factory=list)  # the files that only gain declarations or comments
    functions: set[tuple[str, int]] = field(
        default_factory=set
    )  # that hold `lines`: each one's file and its rank there
    must_try: bool = False  # some change is outside the statements of functions, so it can matter without running

    @property
    def is_quiet(self) -> bool:
        """Whether the coverage shows that no test can notice the patch."""
        return not self.must_try and self.row()[0] in (Row.NOT_REACHED, Row.NOT_COMPILED)

    @property
    def paths(self) -> set[str]:
        return {line.path for line in self.lines}

    def row(self) -> tuple[Row, str]:
        """Return the patch's row and the reason, given that no test notices it."""
        reached = sum(line.reached for line in self.lines)
        if reached:
            some = f"{reached} of " if reached < len(self.lines) else ""
            lines = "line" if len(self.lines) == 1 else "lines"
            return Row.REACHED, f"the suite runs {some}its {len(self.lines)} changed {lines}, and notices nothing"
        if self.unknown:
            return Row.CANNOT_TELL, f"no test notices it, and {self.unknown[0]}"
        if self.lines:
            return Row.NOT_REACHED, f"no test runs its lines in {some_of(sorted(self.paths), 2)}"
        if self.uncounted:
            return Row.CANNOT_TELL, f"no test notices it, and {_no_line(self.uncounted[0])}"
        if self.unread:
            return Row.NOT_COMPILED, f"the build does not use {some_of(self.unread, 2)}"
        return Row.CANNOT_TELL, "no test notices it, and it changes no code"

    def nearness(self, files: dict[str, FileCoverage]) -> tuple[int, int]:
        """Rank a test by how many of the patch's lines it runs, and then by how few others of the same files."""
        own = 0
        for line in self.lines:
            if line.reached and line.path in files:
                run = files[line.path].run
                counted = [number for number in (*run, *files[line.path].idle) if number <= line.line]
                own += _has(run, max(counted, default=0))
        return own, -sum(len(file.run) for path, file in files.items() if path in self.paths)


def _no_line(path: str) -> str:
    return f"it changes lines of {path} that have no count, such as a constant, a declaration or code under `#if`"


def is_c_family(path: bytes) -> bool:
    """Whether it is C or C++, or a kernel or shader in one of their dialects."""
    return os.fsdecode(path).endswith(C_FAMILY)


def reach_of(store: Store, top: str, layer: Layer, kept: set[bytes], coverage: Coverage) -> Reach:
    """Return what the coverage of the tree `top` shows of a patch."""
    reach = Reach()
    for path in store.differences(layer.before, layer.after):
        old, new, final = (_text(store, tree, path) for tree in (layer.before, layer.after, top))
        name = os.fsdecode(path)
        counts = coverage.files.get(name)
        source = CountedSource(final.split(b"\n"), counts) if counts and path not in kept else None
        walk = _Walk(reach, show(path), source, _positions(new, final) if source else {})
        walk.over(old, new)
        if path in kept:
            continue

        before, after = store.leaf(layer.before, path), store.leaf(layer.after, path)
        only_edits = bool(before and after and before[0] == after[0])
        if not (is_c_family(path) and only_edits) or (source and not walk.is_in_functions):
            reach.must_try = True
        if name in coverage.unread and after and (is_c_family(path) or _is_cmake(name)):
            reach.unread.append(show(path))
        elif not is_c_family(path):
            if not _PROSE.fullmatch(PurePosixPath(name).name):
                reach.unknown.append(f"there is no coverage for a file such as {show(path)}")
        elif coverage.doubt:
            reach.unknown.append(coverage.doubt)
        elif not source and not path.endswith(HEADERS):
            reach.unknown.append(f"there is no coverage for {show(path)}")
        elif walk.alters_uncounted:
            reach.unknown.append(_no_line(show(path)))
        elif not walk.knows_a_line:
            reach.must_try = True
            reach.uncounted.append(show(path))
    if coverage.doubt:
        reach.lines = [line for line in reach.lines if line.reached]
    return reach


def _is_cmake(path: str) -> bool:
    return path.endswith(("CMakeLists.txt", ".cmake"))


def _text(store: Store, tree: str, path: bytes) -> bytes:
    entry = store.leaf(tree, path)
    return store.data(entry[1]) if entry and entry[0] != SUBMODULE else b""


def _positions(text: bytes, final: bytes) -> dict[int, int]:
    """Return where each line of the text is after the later patches, if they keep it."""
    lines = [line for hunk in _hunks(text, final, 0) for line in hunk.lines]
    gone = {line.old_lineno for line in lines if line.origin == "-"}
    added = {line.new_lineno for line in lines if line.origin == "+"}
    kept = [number for number in range(1, text.count(b"\n") + 2) if number not in gone]
    places = [number for number in range(1, final.count(b"\n") + 2) if number not in added]
    return dict(zip(kept, places, strict=False))


def _hunks(old: bytes, new: bytes, context: int) -> list[pygit2.DiffHunk]:
    return pygit2.Patch.create_from(old, new, context_lines=context).hunks


@dataclass
class _Walk:
    """Goes over the changes to one file, and adds its diff and its lines to `reach`."""

    reach: Reach
    path: str
    source: CountedSource | None
    positions: dict[int, int]
    knows_a_line: bool = False
    alters_uncounted: bool = False  # some line with no count is more than a new declaration
    is_in_functions: bool = True  # each change is to statements of which it is known whether they run

    def over(self, old: bytes, new: bytes) -> None:
        self.reach.diff.append(f"diff {self.path}")
        for hunk in _hunks(old, new, 3):
            self.reach.diff.append(f"@@ -{hunk.old_start},{hunk.old_lines} +{hunk.new_start},{hunk.new_lines} @@")
            above = hunk.new_start - 1
            removed: dict[int, bytes] = {}  # by the line of the diff
            for line in (line for line in hunk.lines if line.origin in " +-"):
                text = line.raw_content.rstrip(b"\r\n")
                self.reach.diff.append(line.origin + show(text))
                is_code = not _NO_CODE.fullmatch(text)
                if line.origin != " " and (_DIRECTIVE.match(text) or text.startswith(b"}")):
                    self.is_in_functions = False
                if line.origin == "-" and is_code:
                    removed[len(self.reach.diff)] = text
                elif line.origin == "+" and is_code:
                    self._added(line.new_lineno, text, replaces=bool(removed))
                    removed.clear()  # the new lines speak for them
                elif line.origin == " ":
                    self._removed(removed, above)
                    above = line.new_lineno
            self._removed(removed, above)

    def _added(self, number: int, text: bytes, *, replaces: bool) -> None:
        at = self.positions.get(number, 0)
        has_run = self.source.has_run(at) if self.source and at else None
        if self.source and at in self.source.coverage.starts:
            self.is_in_functions = False
        may_alter = replaces or bool(_GIVES_A_VALUE.match(text))
        if self.source and (not at or self.source.neighbours(at)):  # a later patch changes it, or it is a statement
            may_alter = True
        self._note(at, has_run, len(self.reach.diff), may_alter=may_alter)

    def _removed(self, lines: dict[int, bytes], above: int) -> None:
        """Note lines that were taken out below the line `above`, with nothing in their place."""
        at = self.positions.get(above, 0)
        is_plain = not any(map(_DIRECTIVE.match, lines.values()))
        for diff_line in lines:
            has_run = self.source.has_run_below(at) if self.source and at and is_plain else None
            self._note(at, has_run, diff_line, may_alter=True)
        lines.clear()

    def _note(self, number: int, has_run: bool | None, diff_line: int, *, may_alter: bool) -> None:
        if has_run is None:
            self.is_in_functions = False
            self.alters_uncounted = self.alters_uncounted or may_alter
        else:
            self.knows_a_line = True
            starts = self.source.coverage.starts if self.source else []
            self.reach.functions.add((self.path, sum(start <= number for start in starts)))
            self.reach.lines.append(ChangedLine(self.path, number, has_run, diff_line))
