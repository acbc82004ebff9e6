"""Write the patched tree as an archive whose bytes depend on nothing else."""

import gzip
import io
import lzma
import os
import tarfile
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import IO, cast

from patchq.config import Project
from patchq.errors import UsageError
from patchq.files import writing_whole
from patchq.overlays import refuse_as_output
from patchq.reporter import Reporter
from patchq.series.model import EXECUTABLE, SUBMODULE, SYMLINK, Author
from patchq.stack.deliver.source import PatchedSource
from patchq.stack.store.objects import Store
from patchq.stack.store.surprises import lfs_pointers, warn_of_pointers
from patchq.stack.worktree.worktree import WorkTree
from patchq.treepath import leaves_tree, parents

_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.xz")


def check_request(project: Project, file: Path, prefix: str) -> None:
    refuse_as_output(project, file)
    if not file.name.endswith(_SUFFIXES):
        raise UsageError(f"{file.name} must end in one of {', '.join(_SUFFIXES)}")
    if prefix and leaves_tree(os.fsencode(prefix.rstrip("/"))):
        raise UsageError(f"`{prefix}` is not a folder inside the archive")
    if not os.environ.get("SOURCE_DATE_EPOCH", "0").isdecimal():
        raise UsageError("SOURCE_DATE_EPOCH must be a number of seconds")


def write_tar(source: PatchedSource, file: Path, prefix: str, reporter: Reporter) -> None:
    """Write every file of the tree, whatever upstream's `export-ignore` says. A reader never sees half an archive."""
    store = Store(WorkTree(source.path).git_dir)
    with ExitStack() as stack:
        stream = stack.enter_context(writing_whole(file))
        if file.name.endswith("gz"):
            stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0)))
        elif file.name.endswith("xz"):
            stream = stack.enter_context(lzma.LZMAFile(stream, "wb"))
        archive = stack.enter_context(tarfile.open(fileobj=stream, mode="w|", format=tarfile.PAX_FORMAT))
        _add_tree(archive, store, source.tree, PurePosixPath(prefix))
    warn_of_pointers(lfs_pointers(store, source.tree), file, reporter)


def _add_tree(archive: tarfile.TarFile, store: Store, tree: str, prefix: PurePosixPath) -> None:
    files = store.differences("", tree)
    time = int(os.environ.get("SOURCE_DATE_EPOCH", Author().time))
    for path in sorted({*files, *(parent for file in files for parent in parents(file))}):
        member = tarfile.TarInfo(str(prefix / os.fsdecode(path)))
        member.mtime = time
        member.mode = 0o755
        entry = store.leaf(tree, path)
        if entry is None or entry[0] == SUBMODULE:
            member.type = tarfile.DIRTYPE
            archive.addfile(member)
        elif entry[0] == SYMLINK:
            member.type = tarfile.SYMTYPE
            member.linkname = os.fsdecode(store.data(entry[1]))
            archive.addfile(member)
        else:
            data = store.data(entry[1])
            member.size = len(data)
            if entry[0] == EXECUTABLE:
                member.mode = 0o755
            else:
                member.mode = 0o644
            archive.addfile(member, io.BytesIO(data))
