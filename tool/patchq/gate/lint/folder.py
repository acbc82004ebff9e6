"""Rules about the project as a whole: the patches' numbers, the `series` file, the other pins and the workflows."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from patchq.ci.workflows import stale_workflows
from patchq.config import Project
from patchq.errors import PatchError, PatchqError, SeriesFileError, SeriesTooLargeError
from patchq.gate.lint.finding import Finding, from_error
from patchq.series.folder import PatchFile, read_folder
from patchq.series.metadata import Metadata
from patchq.series.quilt import SERIES
from patchq.series.unlisted import find_unlisted
from patchq.stack.writeback.other_pins import find_mismatches


def read_past_errors(folder: Path) -> tuple[list[PatchFile], list[Finding]]:
    """Read the folder, and collect every error. Each one's cause is taken out of a copy, to find the next."""
    try:
        return read_folder(folder), []
    except SeriesTooLargeError as error:
        return [], [from_error("malformed", error, error.remedy)]
    except PatchError:
        findings: list[Finding] = []
    with tempfile.TemporaryDirectory() as name:
        mirror = Path(shutil.copytree(folder, Path(name) / "patches", copy_function=os.symlink))
        while True:
            try:
                return read_folder(mirror), findings
            except SeriesTooLargeError:
                return [], findings
            except SeriesFileError as error:
                findings.append(from_error("series-file", error, "Correct or remove that line."))
                _take_out(mirror, error)
            except PatchError as error:
                findings.append(from_error("malformed", error, "Replace or remove the file."))
                _take_out(mirror, error)


def _take_out(mirror: Path, error: PatchError) -> None:
    path = mirror / error.file
    lines = []
    if path.name == SERIES:
        lines = path.read_bytes().splitlines()
    path.unlink()
    if any(lines[error.line - 1 : error.line]):
        lines[error.line - 1] = b""
        path.write_bytes(b"\n".join(lines))


def check_folder(folder: Path, files: list[PatchFile], unread: list[Finding]) -> Iterator[Finding]:
    """Yield the findings about the patch folder. `unread` are those of `read_past_errors`."""
    left_out = []
    if (folder / SERIES).is_file():
        left_out = list(_unlisted(folder, files))
    yield from left_out
    if not (folder / SERIES).is_file():
        yield from _duplicate_numbers([file for file in files if "/" not in file.file])
    for note in find_unlisted(folder, files):
        if all(finding.file != note.file for finding in (*left_out, *unread)):
            yield Finding("unlisted", note.file, note.line, note.message, note.remedy)


def _unlisted(folder: Path, files: list[PatchFile]) -> Iterator[Finding]:
    """Find the patches that the `series` file lacks. One that is commented out counts as listed."""
    listed = {file.file for file in files}
    text = os.fsdecode((folder / "series").read_bytes())
    for path in sorted(folder.iterdir()):
        is_patch = path.suffix.lower() in (".patch", ".diff") and not path.name.startswith(".") and path.is_file()
        if is_patch and path.name not in listed and not re.search(rf"#(.*\s)?{re.escape(path.name)}(?!\S)", text):
            message = "the `series` file does not list this patch, so it is not applied"
            yield Finding(
                "series-file", path.name, 1, message, "List it there, behind a `#` to keep it off, or remove it."
            )


def _duplicate_numbers(files: list[PatchFile]) -> Iterator[Finding]:
    first: dict[int, str] = {}
    for file in files:
        if file.number is None:
            continue
        other = first.setdefault(file.number, file.file)
        if other != file.file:
            message = f"{other} and {file.file} both have the number {file.number}, so their names decide their order"
            yield Finding("duplicate-number", file.file, 1, message, "Run `patchq renumber`.", other=other)


def check_other_pins(project: Project) -> Iterator[Finding]:
    remedy = "Move the pin with `patchq rebase REV`, which changes every place. Or correct [[upstream.also_in]]."
    for mismatch in find_mismatches(project):
        file = os.path.relpath(project.root / mismatch.path, project.patches)
        yield Finding("other-pin", file, mismatch.line, mismatch.message, remedy)


def check_workflows(project: Project, patches: list[Metadata]) -> Iterator[Finding]:
    try:
        stale = stale_workflows(project, patches)
    except PatchqError:  # a trailer with an unknown name, which another rule reports
        return
    for file, is_wanted in stale.items():
        if is_wanted:
            message = "no longer matches patchq.toml"
            remedy = "Run `patchq init --ci github`."
        else:
            message = "has nothing left to do in patchq.toml"
            remedy = "Remove it."
        yield Finding("stale-workflow", os.path.relpath(file, project.patches), 1, f"this workflow {message}", remedy)
