"""Stream a tar or zip file into git objects. No member reaches the disk under its own name, so none can escape."""

import lzma
import os
import posixpath
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import IO

from patchq.git import Git, GitError
from patchq.treepath import is_git_metadata, leaves_tree, show
from patchq.upstream.source import SourceError

_LINK = 0o120000


@dataclass(frozen=True)
class _Member:
    name: str
    mode: int
    size: int = 0
    data: IO[bytes] | None = None
    same_as: str = ""  # a hard link's earlier member


def import_archive(archive: Path, subdir: str, repository: Git) -> str:
    """The id of the tree under `subdir`, which is looked for below the archive's one top folder, then at its root."""
    arguments = ("-c", "pack.compression=1", "fast-import", "--quiet", "--done", "--depth=0")
    with repository.start(*arguments) as process:
        assert process.stdin
        try:
            with suppress(BrokenPipeError):  # git's own message follows
                files = _write_blobs(archive, process.stdin)
                _write_commit(_select(files, subdir), process.stdin)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
            raise SourceError(f"not a readable tar or zip file: {str(error).splitlines()[0]}") from None
        _, said = process.communicate()
    if process.returncode:
        raise GitError("git could not store the archive", detail=show(said))
    return repository.line("rev-parse", "refs/heads/archive^{tree}")


def _file_mode(permissions: int) -> int:
    return 0o100755 if permissions & stat.S_IXUSR else 0o100644


def _members(archive: Path) -> Iterator[_Member]:
    if not tarfile.is_tarfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    permissions = entry.external_attr >> 16
                    mode = _LINK if stat.S_ISLNK(permissions) else _file_mode(permissions)
                    yield _Member(entry.filename, mode, entry.file_size, zipped.open(entry))
        return
    with tarfile.open(archive) as tar:
        for info in tar:
            if info.issym():
                target = os.fsencode(info.linkname)
                yield _Member(info.name, _LINK, len(target), BytesIO(target))
            elif info.islnk():
                yield _Member(info.name, _file_mode(info.mode), same_as=info.linkname)
            elif info.isfile():
                yield _Member(info.name, _file_mode(info.mode), info.size, tar.extractfile(info))


def _checked(name: str) -> bytes:
    path = os.fsencode(posixpath.normpath(name))
    if leaves_tree(path):
        raise SourceError(f"its member {name!r} points outside the archive")
    return path


def _write_blobs(archive: Path, stream: IO[bytes]) -> dict[bytes, tuple[int, int]]:
    """Each path's mode and fast-import mark."""
    files: dict[bytes, tuple[int, int]] = {}
    for mark, member in enumerate(_members(archive), 1):
        path = _checked(member.name)
        if is_git_metadata(path):
            continue
        if member.data:
            stream.write(b"blob\nmark :%d\ndata %d\n" % (mark, member.size))
            shutil.copyfileobj(member.data, stream)
            files[path] = member.mode, mark
        elif original := files.get(_checked(member.same_as)):
            files[path] = original
        else:
            raise SourceError(f"its member {member.name!r} links to {member.same_as!r}, which it does not hold")
    return files


def _select(files: dict[bytes, tuple[int, int]], subdir: str) -> dict[bytes, tuple[int, int]]:
    tops = {path.partition(b"/")[0] for path in files}
    for root in [*(tops if len(tops) == 1 else ()), b"."]:
        prefix = (posixpath.normpath(root + b"/" + os.fsencode(subdir)) + b"/").removeprefix(b"./")
        if chosen := {path[len(prefix) :]: entry for path, entry in files.items() if path.startswith(prefix)}:
            return chosen
    raise SourceError(f"it has no files under `{subdir or '.'}`")


def _write_commit(files: dict[bytes, tuple[int, int]], stream: IO[bytes]) -> None:
    stream.write(b"commit refs/heads/archive\ncommitter patchq <> 0 +0000\ndata 0\n")
    for path, (mode, mark) in files.items():
        quoted = path.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
        stream.write(b'M %o :%d "%s"\n' % (mode, mark, quoted))
    stream.write(b"done\n")
