"""What makes a tree's files on disk other than a user expects: LFS pointers, and names that clash."""

import os
import unicodedata
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from patchq.errors import listing
from patchq.reporter import Reporter
from patchq.series.model import SUBMODULE
from patchq.stack.store.objects import Store
from patchq.treepath import parents, show

_LFS_VERSION = b"version https://git-lfs.github.com/spec/v1\n"
_LFS_MAX_SIZE = 1024


def is_lfs_pointer(data: bytes) -> bool:
    return len(data) < _LFS_MAX_SIZE and data.startswith(_LFS_VERSION) and b"\noid sha256:" in data


def lfs_pointers(store: Store, tree: str) -> list[bytes]:
    """Return the tree's pointers. Its files are read only if some .gitattributes names that filter."""

    def data(path: bytes) -> bytes:
        entry = store.leaf(tree, path)
        if entry and entry[0] != SUBMODULE:
            return store.data(entry[1])
        return b""

    paths = store.differences("", tree)
    if not any(b"filter=lfs" in data(path) for path in paths if path.endswith(b".gitattributes")):
        return []
    return [path for path in paths if is_lfs_pointer(data(path))]


def warn_of_pointers(paths: list[bytes], place: Path, reporter: Reporter) -> None:
    if paths:
        names = listing((f"  {show(path)}" for path in paths), limit=5)
        reporter.warn(f"upstream keeps these files in Git LFS, and {place} has only their pointers:\n{names}")


def folds_names(folder: Path) -> bool:
    """Whether the folder's file system ignores case. The nearest existing folder with a letter in its name tells."""
    for path in (folder, *folder.parents):
        if path.name != path.name.swapcase() and path.exists():
            with suppress(OSError):
                return path.samefile(path.with_name(path.name.swapcase()))
            break
    return False


def folded(path: bytes) -> str:
    """Return a path as such a file system compares it."""
    return unicodedata.normalize("NFD", os.fsdecode(path)).casefold()


def clashing_names(files: list[bytes]) -> list[str]:
    """Describe each group of paths that such a file system takes for one. Folders alone merge, and lose nothing."""
    groups = defaultdict(set)
    for file in files:
        groups[folded(file)].add(file)
    for folder in {parent for file in files for parent in parents(file)}:
        if folded(folder) in groups:
            groups[folded(folder)].add(folder + b"/")
    return [", ".join(map(show, sorted(group))) for group in groups.values() if len(group) > 1]


def warn_of_clashes(store: Store, tree: str, folder: Path, reporter: Reporter) -> None:
    clashes = folds_names(folder) and clashing_names(store.differences("", tree))
    if clashes:
        names = listing(f"  {clash}" for clash in clashes)
        reporter.warn(
            f"this file system takes these names for one, so {folder} holds one of each, and git may call it edited."
            f" Put the work tree on a case-sensitive volume, or add a patch that removes one:\n{names}"
        )
