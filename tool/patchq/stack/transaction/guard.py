"""Compare what a step would replace outside the work tree with what its command read. Anything else is the user's.

A file that has changed since it was read, or that was never read and is nowhere in git, is refused. What the user has
staged, or made of a conflict, is returned to be saved.
"""

import os
import re
from dataclasses import replace
from pathlib import Path

from patchq.enclosing import ask_git, ask_paths, is_repository, top_folder
from patchq.errors import WouldLoseWorkError, listing
from patchq.readings import Readings
from patchq.stack.transaction.repositories import git_dir_of, head_of, read_index, wait_for_index, with_branch
from patchq.stack.transaction.rewrites import located
from patchq.stack.transaction.step import GitChange, IndexEntries, Step
from patchq.stack.writeback.project_file import Contents, ProjectFile, new_file

_MARKER = re.compile(rb"([<=>|])\1{6,}( .*)?")


def guard_files(root: Path, command: str, present: Contents, readings: Readings) -> dict[Path, ProjectFile]:
    """Raise unless the files may be replaced, and return those that must be saved first."""
    first_read = readings.files
    if not present.keys() <= first_read.keys():  # some may have been read through a link
        first_read = {path.resolve(): data for path, data in first_read.items()} | first_read
    changed = []
    unread = {}
    for path, file in present.items():
        if file:
            versions = {file.data}
        else:
            versions = set()
        if file and file.is_link and path.is_file():
            versions.add(path.read_bytes())
        if path in first_read:
            if first_read[path] not in versions:
                changed.append(path)
        elif file and versions.isdisjoint(readings.texts):
            unread[path] = file
    if changed:
        raise WouldLoseWorkError(
            f"these files changed while `patchq {command}` ran:",
            detail=listing(os.path.relpath(path, root) for path in changed),
            hint="Nothing has been written. Run the command again.",
        )
    if not unread:
        return {}
    return _guard_unread(root, command, unread)


def _guard_unread(root: Path, command: str, files: dict[Path, ProjectFile]) -> dict[Path, ProjectFile]:
    top = top_folder(root)
    index: IndexEntries = {}
    staged: set[str] = set()
    edited: set[str] = set()
    if is_repository(top):  # without one, all are the user's
        staged, edited = _uncommitted(top)
        index = read_index(top)
    to_save = {}
    refused = []
    for path, file in files.items():
        name = os.path.relpath(path, top)
        entries = index.get(name, [])
        if _is_unmerged(entries):
            if not _is_as_git_left_it(top, file, entries):
                to_save[path] = file
        elif not entries or name in edited or not _has_content(top, name, entries[0], file):
            refused.append(path)
        elif name in staged:
            to_save[path] = file
    if refused:
        raise WouldLoseWorkError(
            f"`patchq {command}` would overwrite changes to these files that are not committed:",
            detail=listing(os.path.relpath(path, root) for path in refused),
            hint="Nothing has changed. Move those changes aside, then run the command again.",
        )
    return to_save


def _uncommitted(top: Path) -> tuple[set[str], set[str]]:
    """Return the paths at which the index differs from HEAD, and those at which the file differs from the index."""
    lines = ask_paths(top, "status", "--porcelain", "--no-renames", "--ignore-submodules", "--untracked-files=no")
    return {line[3:] for line in lines if line[0] != " "}, {line[3:] for line in lines if line[1] != " "}


def _has_content(top: Path, name: str, entry: str, file: ProjectFile) -> bool:
    """Whether the entry is of this very file. git does not report an edit to one that is marked assume-unchanged."""
    if file.is_link:
        filters = "--no-filters"
    else:
        filters = f"--path={name}"
    if ask_git(top, "hash-object", "--stdin", filters, stdin=file.data).decode().strip() == entry.split()[1]:
        return True
    return _blob(top, entry) == file.data


def _is_unmerged(entries: list[str]) -> bool:
    return any(not entry.endswith(" 0") for entry in entries)


def _blob(top: Path, entry: str) -> bytes:
    return ask_git(top, "cat-file", "blob", entry.split()[1])


def _is_as_git_left_it(top: Path, file: ProjectFile, entries: list[str]) -> bool:
    """Whether a file in conflict is one of its sides, or has markers and otherwise only the sides' lines."""
    sides = [_blob(top, entry).splitlines() for entry in entries if not entry.startswith("160000")]
    lines = file.data.splitlines()
    others = set(lines).difference(*sides)
    return lines in sides or (bool(others) and all(map(_MARKER.fullmatch, others)))


def guard_repositories(root: Path, step: Step, readings: Readings) -> tuple[Step, dict[Path, ProjectFile]]:
    """Raise if a HEAD or a submodule's entry has moved. Return the step with what it replaces, and what to save."""
    changes = []
    to_save: dict[Path, ProjectFile] = {}
    for change in step.repositories:
        top = located(root, change.folder)
        wait_for_index(git_dir_of(top), top)
        head = head_of(top).commit
        if change.before != change.after and head not in (change.before.commit, change.after.commit):
            raise _moved(step, top, head, change.before.commit)
        index = read_index(top)
        old = {path: index.get(path, []) for path in (*change.entries, *change.added)}
        changes.append(replace(change, old_entries=old))
        to_save |= _staged_only(top, changes[-1], change, readings)
    if step.gitlinks:
        top = top_folder(root)
        wait_for_index(git_dir_of(top), top)
        index = read_index(top)
        for link in step.gitlinks:
            entries = index.get(os.path.relpath(root / link.path, top), [])
            if entries and not _is_unmerged(entries) and entries[0].split()[1] not in (link.before, link.after):
                raise _moved(step, root / link.path, entries[0].split()[1], link.before)
    return replace(step, repositories=changes, gitlinks=[with_branch(root, link) for link in step.gitlinks]), to_save


def _moved(step: Step, folder: Path, commit: str, expected: str) -> WouldLoseWorkError:
    return WouldLoseWorkError(
        f"{folder} is at commit {commit[:12]}, and `patchq {step.command}` would move it from {expected[:12]}",
        hint="Nothing has changed. Put it back at that commit, then run the command again.",
    )


def _staged_only(top: Path, now: GitChange, earlier: GitChange, readings: Readings) -> dict[Path, ProjectFile]:
    """Return the replaced entries whose content is in no commit and no file, and which the command has not read."""
    staged, edited = _uncommitted(top)
    found = {}
    for path in staged & edited & now.old_entries.keys():
        entries = now.old_entries[path]
        is_known = entries in ([], earlier.entries.get(path), earlier.old_entries.get(path))
        if is_known or _is_unmerged(entries):
            continue
        data = _blob(top, entries[0])
        if data not in readings.texts:
            found[top / f"{path}.staged"] = new_file(data)
    return found
