"""Rules about what a patch says of itself."""

import os
import re
from collections.abc import Iterator

from patchq.config import Project
from patchq.config.gate import KINDS
from patchq.errors import UsageError, suggest
from patchq.gate.lint.finding import Finding, line_of
from patchq.lab.output import is_test_material
from patchq.lab.trees import Trees
from patchq.series.declarations import read_changed_test, read_excuse
from patchq.series.folder import PatchFile, select
from patchq.series.metadata import Metadata, check_needs, is_surely_a_file, named_path
from patchq.series.model import Patch
from patchq.series.pieces import pieces_of

_STATUSES = ("Pending", "Submitted", "Accepted", "Backport", "Denied", "Inactive-Upstream", "Inappropriate")


def check_message(
    project: Project, files: list[PatchFile], trees: Trees, file: PatchFile, patch: Metadata
) -> Iterator[Finding]:
    def finding(rule: str, trailer: str, value: str, message: str, remedy: str) -> Finding:
        return Finding(rule, file.file, line_of(file, trailer, value), message, remedy)

    if not patch.tests and not patch.waiver:
        remedy = (
            "`patchq discover --write` looks for one among upstream's tests. "
            "Or end its message with `Test: PATH` or `Test: none (REASON)`, or set `tests` under [patches.NAME]."
        )
        yield finding("no-test", "Test", "", "it names no test, and gives no reason", remedy)
    for test in patch.tests:
        path = _missing_file(project, trees, file, test)
        if path:
            remedy = (
                "Add the file, or correct the path, which starts from the folder of patchq.toml or the patched tree."
            )
            yield finding("missing-test", "Test", path, f"the test file {path} does not exist", remedy)
    if not patch.explanation:
        message = "its message does not say why it exists"
        yield finding("no-explanation", "Subject", "", message, "Say below the subject what goes wrong without it.")
    word = re.split(r"[\s\[(:,]", patch.upstream_status)[0]
    if not patch.upstream_status:
        remedy = "Add `Upstream-Status: Pending`, or `Submitted [URL]`, `Backport [URL]` or `Inappropriate [REASON]`."
        yield finding("no-status", "Upstream-Status", "", "it has no upstream status", remedy)
    elif word.title() not in _STATUSES:
        yield finding("no-status", "Upstream-Status", "", f"`{word}` is no upstream status", suggest(word, _STATUSES))

    if patch.kind not in KINDS:
        yield finding("bad-trailer", "Kind", "", f"`{patch.kind}` is no kind of patch", suggest(patch.kind, KINDS))
    try:
        check_needs(patch, project.config)
    except UsageError as error:
        yield finding("bad-trailer", "Test-Needs", "", error.message, error.hint)
    for reference in patch.depends:
        try:
            other = select(files, reference)
            if trees.index(other.file) >= trees.index(file.file):
                raise UsageError(f"{other.file} does not come before it", hint="Correct the name or the order.")
        except UsageError as error:
            message = f"it depends on `{reference}`, but {error.message.rstrip(':')}"
            yield finding("bad-trailer", "Depends-On", reference, message, error.hint)


def check_declarations(file: PatchFile, parsed: Patch, patch: Metadata) -> Iterator[Finding]:
    for value in patch.untested_hunks:
        excuse = read_excuse(value)
        line = line_of(file, "Untested-Hunk", value[:40])
        if not excuse or not any(excuse.covers(piece.change, piece.hunk) for piece in pieces_of(parsed)):
            problem = "matches none of its hunks" if excuse else "lacks a path or a reason"
            remedy = 'Write `PATH "TEXT" (REASON)`, where TEXT is part of a line that the hunk adds or removes.'
            yield Finding("bad-trailer", file.file, line, f"the excuse `{value}` {problem}", remedy)
    for value in patch.changes_tests:
        if not read_changed_test(value):
            line = line_of(file, "Changes-Test", value[:40])
            message = f"the changed test `{value}` has no reason"
            yield Finding("bad-trailer", file.file, line, message, "Write `NAME (REASON)`.")


def _missing_file(project: Project, trees: Trees, file: PatchFile, test: str) -> str:
    """Return the file that a `Test:` value names and that does not exist. "" if it does, or the value may be a name."""

    def exists(path: str) -> bool:
        return os.path.exists(project.root / path) or _is_in_tree(trees, file, path)  # noqa: PTH110 - Path's may raise

    path = named_path(test, project.config.test.command)
    if not path or exists(path):
        return ""
    folder = path.rpartition("/")[0]
    if is_surely_a_file(path) or (is_test_material(folder) and exists(folder)):
        return path
    return ""


def _is_in_tree(trees: Trees, file: PatchFile, path: str) -> bool:
    """Whether the patched tree has the path, or would have if this patch applied."""
    name = os.fsencode(os.path.normpath(path))
    return trees.store.entry(trees.top, name) is not None or (
        trees.layers[trees.index(file.file)].error is not None and name in file.possible_paths
    )
