"""The members of a tar or zip file, one at a time, within the limits on what an archive may unpack to."""

import lzma
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import IO

from patchq import limits
from patchq.treepath import show
from patchq.upstream.source import SourceError

_LINK = 0o120000
_HEADER_TYPES = (b"x", b"X", b"g", tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)
_MAX_HEADER_BYTES = 1 << 20


@dataclass(frozen=True)
class Member:
    name: str
    mode: int
    size: int = 0
    data: IO[bytes] | None = None
    same_as: str = ""  # a hard link's earlier member


@contextmanager
def reading() -> Iterator[None]:
    """Turn a damaged archive into a clear error. That may show only when a member's data is read."""
    try:
        yield
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
        raise SourceError(f"not a readable tar or zip file: {str(error).splitlines()[0]}") from None


def members(archive: Path) -> Iterator[Member]:
    tally = _Tally(archive)
    with _open(archive) as opened:
        if isinstance(opened, tarfile.TarFile):
            yield from _in_tar(opened, tally)
        else:
            yield from _in_zip(opened, tally)


def comment(archive: Path) -> str:
    """Return the archive's comment, in which `git archive` puts the commit."""
    with _open(archive) as opened:
        if isinstance(opened, tarfile.TarFile):
            return opened.pax_headers.get("comment", "")
        return show(opened.comment)


class _Tally:
    """Holds an archive to the limits, by the sizes that its headers declare."""

    def __init__(self, archive: Path) -> None:
        self._count = self._size = 0
        self._in_proportion = max(archive.stat().st_size * limits.ARCHIVE_EXPANSION.most, limits.ARCHIVE_ALLOWANCE.most)

    def add(self, size: int) -> None:
        self._count += 1
        self._size += size
        if self._count > limits.ARCHIVE_MEMBERS.most:
            raise SourceError(f"it has more than the limit of {limits.ARCHIVE_MEMBERS}")
        if self._size > limits.ARCHIVE_SIZE.most:
            raise SourceError(f"it unpacks to more than the limit of {limits.ARCHIVE_SIZE}")
        if self._size > self._in_proportion:
            limit = f"{limits.ARCHIVE_ALLOWANCE} and {limits.ARCHIVE_EXPANSION} its own size"
            raise SourceError(f"it unpacks to more than the limit of {limit}")


class _BoundedInfo(tarfile.TarInfo):
    """Refuses an extended header that is too large, which tarfile would read whole."""

    def _proc_member(self, tar: tarfile.TarFile) -> object:
        if self.type in _HEADER_TYPES and self.size > _MAX_HEADER_BYTES:
            raise SourceError(f"one of its headers has {self.size:,} bytes, which is past the limit")
        return super()._proc_member(tar)  # type: ignore[misc]


def _open(archive: Path) -> tarfile.TarFile | zipfile.ZipFile:
    try:
        return tarfile.open(archive, tarinfo=_BoundedInfo)
    except tarfile.ReadError:
        return zipfile.ZipFile(archive)


def _file_mode(permissions: int) -> int:
    if permissions & stat.S_IXUSR:
        return 0o100755
    return 0o100644


def _in_zip(zipped: zipfile.ZipFile, tally: _Tally) -> Iterator[Member]:
    for entry in zipped.infolist():
        tally.add(entry.file_size)
    for entry in zipped.infolist():
        if not entry.is_dir():
            permissions = entry.external_attr >> 16
            if stat.S_ISLNK(permissions):
                mode = _LINK
            else:
                mode = _file_mode(permissions)
            yield Member(entry.filename, mode, entry.file_size, zipped.open(entry))


def _in_tar(tar: tarfile.TarFile, tally: _Tally) -> Iterator[Member]:
    sizes: dict[str, int] = {}  # each hard link becomes a file of its own
    for info in tar:
        if info.islnk():
            size = sizes.get(os.path.normpath(info.linkname), 0)
        else:
            size = info.size
        sizes[os.path.normpath(info.name)] = size
        tally.add(size + info.offset_data - info.offset)
        if info.issym():
            target = os.fsencode(info.linkname)
            yield Member(info.name, _LINK, len(target), BytesIO(target))
        elif info.islnk():
            yield Member(info.name, _file_mode(info.mode), same_as=info.linkname)
        elif info.isfile():
            yield Member(info.name, _file_mode(info.mode), info.size, tar.extractfile(info))
