"""Rules about what a patch does to the tree."""

import re
from collections.abc import Iterator
from dataclasses import replace

from patchq.config import Project
from patchq.errors import EmptyPatchError, HunkError, PatchError
from patchq.gate.lint.finding import Finding, from_error, line_of
from patchq.gate.lint.undone import find_undoers
from patchq.lab.trees import Trees, apply_mutants, find_mutants
from patchq.series.folder import PatchFile
from patchq.series.metadata import Metadata
from patchq.series.model import Patch

# In a line that the patch adds, or left in the patch file itself. A row of `=` alone may well underline a heading.
_MARKER = re.compile(rb"^(\+?)(?:<{7}|>{7})(?: .*)?\r?$", re.MULTILINE)


def check_markers(file: PatchFile) -> Iterator[Finding]:
    match = _MARKER.search(file.data)
    if match:
        line = file.data.count(b"\n", 0, match.start()) + 1
        if match[1]:
            message = "it adds conflict markers to the source"
            remedy = "Finish the merge, and make the patch again."
        else:
            message = "the patch file has conflict markers"
            remedy = "Run `patchq resolve`."
        yield Finding("conflict-markers", file.file, line, message, remedy)


def unreadable(error: PatchError) -> Finding:
    if isinstance(error, EmptyPatchError):
        rule = "empty"
    else:
        rule = "malformed"
    return from_error(rule, error, "Make the patch again with `git format-patch`, or correct that line.")


def check_layers(trees: Trees, patches: dict[str, Patch]) -> Iterator[Finding]:
    layers = [layer for layer in trees.layers if layer.file.file in patches]
    undoers = find_undoers(trees.store, [layer for layer in layers if not layer.error], patches)
    left_out: dict[bytes, str] = {}  # for each path, the first patch to it that does not apply
    for layer in layers:
        file = layer.file.file
        line = line_of(layer.file, "Subject")
        if layer.error:
            paths = sorted(patches[file].paths)
            yield _does_not_apply(layer.error, next((left_out[path] for path in paths if path in left_out), ""))
            for path in paths:
                left_out.setdefault(path, file)
        elif layer.before == layer.after:
            message = "its changes cancel out, so it changes nothing"
            yield Finding("empty", file, line, message, f"Run `patchq drop {file}`.")
        elif file in undoers:
            other = undoers[file]
            remedy = f"Drop {file}, and take the lines that undo it out of {other}."
            yield Finding("undone", file, line, f"{other} wholly undoes {file}", remedy, other=other)
        for offset in layer.offsets:
            message = f"this hunk applies to {offset.path} at offset {offset.offset:+d}"
            yield Finding("offset", file, offset.line, message, "Check the place, then run `patchq refresh`.")
        for note in layer.notes:
            yield Finding("ambiguous", file, note.line, note.message, note.remedy)


def _does_not_apply(error: PatchError, earlier: str) -> Finding:
    """Return the finding for a patch that does not apply. `earlier` is any other such patch to the same file."""
    remedy = "Correct the hunk. If the pin was changed by hand, put it back and move it with `patchq rebase`."
    if isinstance(error, HunkError):
        remedy = f"{error.ways_out} If the pin was changed by hand, put it back and move it with `patchq rebase`."
    finding = from_error("does-not-apply", error, remedy)
    if not earlier:
        return finding
    remedy = f"Mend {earlier} first: it touches the same file, and was left out because it does not apply."
    return replace(finding, remedy=remedy, other=earlier)


def check_mutants(project: Project, trees: Trees, file: PatchFile, patch: Metadata) -> Iterator[Finding]:
    def finding(message: str, remedy: str, detail: str = "") -> Finding:
        return Finding("bad-mutant", file.file, line_of(file, "Subject"), message, remedy, detail)

    for pattern in patch.mutants:
        if not find_mutants(project, pattern):
            yield finding(f"no file matches its mutant {pattern}", "Correct `mutants` in patchq.toml.")
    if not patch.mutants or any(layer.error for layer in trees.layers):
        return
    remedy = "Make the mutant again, with `git diff` in the work tree of the whole series."
    for mutant in apply_mutants(project, trees, patch.mutants):
        if mutant.error:
            yield finding(f"its mutant is of no use: {mutant.error.message}", remedy, mutant.error.detail)
