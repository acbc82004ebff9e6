"""Compare and write the files of a step. Writing them twice is harmless, so a step that was cut off can be finished."""

import hashlib
import os
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from patchq.files import content_of, partial_of
from patchq.stack.transaction.step import Rewrite, Step
from patchq.stack.writeback.project_file import Contents, ProjectFile, read_project_file, with_data


def digest(data: bytes | None) -> str:
    if data is None:
        return ""
    return hashlib.sha256(data).hexdigest()


def located(root: Path, path: str) -> Path:
    """Return where a path that a step has stored leads."""
    return Path(os.path.normpath(root / path))


def present_files(paths: Collection[Path]) -> Contents:
    """Read the files that a step changes. A link among them is not followed, as a folder may take its place."""
    links = {path for path in paths if path.is_symlink()}
    files: Contents = {}
    for path in paths:
        is_behind_link = bool(links) and not links.isdisjoint(path.parents)
        is_folder = path.is_dir() and path not in links
        if is_behind_link or is_folder:
            files[path] = None
        else:
            files[path] = read_project_file(path)
    return files


def rewrite_of(root: Path, path: Path, before: ProjectFile | None, after: ProjectFile | None) -> Rewrite:
    hashes = [digest(file.data) if file else "" for file in (before, after)]
    modes = [file.mode if file else 0 for file in (before, after)]
    return Rewrite(os.path.relpath(path, root), hashes[0], hashes[1], modes[0], modes[1])


def progress(root: Path, step: Step) -> tuple[list[Rewrite], list[Rewrite], list[Rewrite]]:
    """Divide the step's files into those that are as it leaves them, as it found them, and changed by someone else."""
    files = present_files([located(root, rewrite.path) for rewrite in step.rewrites])
    done = []
    waiting = []
    changed = []
    for rewrite in step.rewrites:
        path = located(root, rewrite.path)
        if _is_as(path, files[path], rewrite.after, rewrite.after_mode):
            done.append(rewrite)
        elif _is_as(path, files[path], rewrite.before, rewrite.before_mode):
            waiting.append(rewrite)
        else:
            changed.append(rewrite)
    return done, waiting, changed


def _is_as(path: Path, file: ProjectFile | None, hash_: str, mode: int) -> bool:
    """Whether a file has this content and the owner's permissions. A checkout gives the others by the umask."""
    if file is None or not hash_:
        return file is None and not hash_
    if not mode:
        return digest(content_of(path)) == hash_
    return digest(file.data) == hash_ and (file.mode ^ mode) & ~0o077 == 0


def stored_version(folder: Path, path: Path, hash_: str, mode: int) -> Contents:
    """Return the change that gives a file one of the versions in a step's folder."""
    if not hash_:
        return {path: None}
    data = (folder / hash_).read_bytes()
    if mode:
        return {path: ProjectFile(data, mode)}
    return with_data(path, data)


def write_files(root: Path, journal: Path, rewrites: list[Rewrite], into: str) -> None:
    """Write new files, then changed ones, and remove last, so that a `series` file never lists a missing patch.

    A file that stands where another needs a folder, or the reverse, goes first. In the folder `into`, all removals do.
    """
    removed = [located(root, rewrite.path) for rewrite in rewrites if not rewrite.after]
    written = sorted((rewrite for rewrite in rewrites if rewrite.after), key=lambda rewrite: bool(rewrite.before))
    files = {located(root, rewrite.path) for rewrite in written}
    folders = {parent for path in files for parent in path.parents}
    last = []
    for path in removed:
        if into or path in folders or not files.isdisjoint(path.parents):
            path.unlink(missing_ok=True)
        else:
            last.append(path)
        if into:
            _remove_empty_folders(path.parent, located(root, into))
    for rewrite in written:
        version = stored_version(journal, located(root, rewrite.path), rewrite.after, rewrite.after_mode)
        for path, file in version.items():
            assert file
            write_file(path, file)
    for path in last:
        path.unlink(missing_ok=True)


def write_file(path: Path, file: ProjectFile) -> None:
    """Put a file in place of another, a link or empty folders. A reader sees the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        for folder, _, _ in os.walk(path, topdown=False):
            Path(folder).rmdir()
    partial = partial_of(path)
    partial.unlink(missing_ok=True)
    try:
        if file.is_link:
            partial.symlink_to(os.fsdecode(file.data))
        else:
            partial.write_bytes(file.data)
            partial.chmod(stat.S_IMODE(file.mode))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _remove_empty_folders(folder: Path, top: Path) -> None:
    with suppress(OSError):
        while folder != top and folder.is_relative_to(top):
            folder.rmdir()
            folder = folder.parent
