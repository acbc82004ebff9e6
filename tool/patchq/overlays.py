"""Folders of the project that are copied into upstream's tree, below the series."""

import os
import re
import stat
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from patchq.config import FILE_NAME, Project
from patchq.enclosing import ask_git, ask_paths, is_ignored, is_in_repository, is_repository, top_folder
from patchq.errors import UsageError
from patchq.readings import note_input
from patchq.treepath import is_git_metadata, show

_NOT_COPIED = frozenset([".git", "__pycache__", ".DS_Store"])
_EXPANDED_ID = re.compile(rb"\$Id:[^$\n]*\$")


@dataclass(frozen=True)
class OverlayFile:
    source: Path
    mode: int  # as git has it
    data: bytes  # of a link, its target


def read_overlays(project: Project) -> dict[bytes, OverlayFile]:
    """Return each file by its path in the tree. They are what git would commit, so that a new clone has the same."""
    files: dict[bytes, OverlayFile] = {}
    for overlay in project.config.upstream.overlays:
        folder = project.path(overlay.folder)
        if not folder.is_dir():
            hint = "Create it, or correct `upstream.overlays` in patchq.toml."
            raise UsageError(f"the overlay {folder} is not a folder", hint=hint)
        for source, file in _read_folder(project, folder).items():
            path = os.fsencode(PurePosixPath(overlay.to) / source.relative_to(folder))
            if is_git_metadata(path) or path in files:
                if path in files:
                    problem = f"{files[path].source} goes there too"
                else:
                    problem = "that is git's own"
                raise UsageError(f"{source} cannot be copied to {show(path)}: {problem}")
            files[path] = file
    return files


def source_of(project: Project, path: bytes) -> Path | None:
    """Return where the innermost overlay that covers a path of the tree would have its file."""
    name = PurePosixPath(os.fsdecode(path))
    covering = [overlay for overlay in project.config.upstream.overlays if name.is_relative_to(overlay.to)]
    overlay = max(covering, key=lambda overlay: len(PurePosixPath(overlay.to).parts), default=None)
    if not overlay:
        return None
    return project.path(overlay.folder) / name.relative_to(overlay.to)


def is_left_out(project: Project, source: Path) -> bool:
    """Whether a new file at this place in an overlay would not count as one of its files."""
    if not _NOT_COPIED.isdisjoint(source.parts):
        return True
    return _is_kept_in_git(project, source) and is_ignored(source)


def refuse_as_output(project: Project, file: Path) -> None:
    """Raise if a file that is made from the tree would become part of it, by lying in an overlay."""
    path = file.resolve()
    for overlay in project.config.upstream.overlays:
        if path.is_relative_to(project.path(overlay.folder).resolve()) and not is_left_out(project, path):
            raise UsageError(
                f"{file} is in the overlay `{overlay.folder}`, so it would become part of the tree",
                hint="Give a file outside the overlay, or one that git ignores.",
            )


def _is_kept_in_git(project: Project, path: Path) -> bool:
    """Whether git decides what counts at a path. It does not in a repository that ignores the project itself."""
    if not is_in_repository(path):
        return False
    return top_folder(path) != top_folder(project.root) or not is_ignored(project.root / FILE_NAME)


def _read_folder(project: Project, folder: Path) -> dict[Path, OverlayFile]:
    if not _is_kept_in_git(project, folder):
        return {path: _read(path) for path in _files_below(folder)}
    files = _read_from_git(folder)
    if not files and is_ignored(folder):
        hint = "An overlay has only the files that git would commit. Take it out of .gitignore, or `git add --force`."
        raise UsageError(f"git ignores the overlay {folder}", hint=hint)
    return files


def _files_below(folder: Path) -> list[Path]:
    found = []
    for path in sorted(folder.iterdir()):
        if path.name in _NOT_COPIED:
            continue
        if path.is_dir() and not path.is_symlink():
            found += _files_below(path)
        else:
            found.append(path)
    return found


def _read_from_git(folder: Path) -> dict[Path, OverlayFile]:
    files = {}
    for line in ask_paths(folder, "ls-files", "--eol", "--cached", "--others", "--exclude-standard"):
        line_ends, _, name = line.partition("\t")
        path = folder / name
        if not _NOT_COPIED.isdisjoint(Path(name).parts) or not os.path.lexists(path):
            continue
        if path.parent.resolve() != path.parent:  # a link has taken the place of its folder
            continue
        if path.is_symlink() or not path.is_dir():
            files[path] = _as_committed(_read(path), line_ends)
        elif is_repository(path):
            files |= _read_from_git(path)
        elif not any(path.iterdir()):
            hint = "Run `git submodule update --init`."
            raise UsageError(f"{path} is a submodule in an overlay, and is not checked out", hint=hint)
    return dict(sorted(files.items()))


def _as_committed(file: OverlayFile, line_ends: str) -> OverlayFile:
    """Take out what differs between checkouts of a file. `line_ends` is what `git ls-files --eol` says of it."""
    folder = file.source.parent
    data = file.data
    if b"\r\n" in data and _gets_lf(folder, line_ends):
        data = data.replace(b"\r\n", b"\n")
    if _EXPANDED_ID.search(data) and ask_paths(folder, "check-attr", "ident", "--", file.source.name)[-1] == "set":
        data = _EXPANDED_ID.sub(b"$Id$", data)
    return replace(file, data=data)


def _gets_lf(folder: Path, line_ends: str) -> bool:
    in_index, on_disk, attribute = line_ends.split()[:3]
    if on_disk not in ("w/crlf", "w/mixed") or attribute == "attr/-text":
        return False
    if attribute == "attr/text":
        return True
    if in_index in ("i/crlf", "i/mixed"):
        return False
    if attribute == "attr/text=auto":
        return True
    return ask_git(folder, "config", "--type=bool-or-str", "--default=false", "core.autocrlf").strip() != b"false"


def _read(path: Path) -> OverlayFile:
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        file = OverlayFile(path, stat.S_IFLNK, os.readlink(os.fsencode(path)))  # noqa: PTH115 - Path would tidy it
    elif stat.S_ISREG(mode):
        file = OverlayFile(path, stat.S_IFREG | (0o755 if mode & stat.S_IXUSR else 0o644), path.read_bytes())
    else:
        raise UsageError(f"{path} is a special file, which an overlay cannot hold")
    note_input(file.data, path)
    return file
