"""See and write a folder's files as git does there: with its line ends, `ident`, encodings and filters."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from patchq.enclosing import ask_git
from patchq.series.model import Blob
from patchq.stack.store import disk
from patchq.stack.store.objects import Store

ATTRIBUTES = b".gitattributes"


class Conversions:
    """`repositories` has the top of each one that holds files of the folder. Any other file is its plain bytes."""

    def __init__(self, folder: Path, repositories: list[Path]) -> None:
        self._folder = folder
        tops = [top for top in repositories if _has_sha1_ids(top)]
        self._tops = sorted(tops, key=lambda top: -len(top.parts))  # the innermost first

    def ids_in_git(self, paths: Iterable[bytes]) -> dict[bytes, str]:
        """Return the id that `git add` would give each of these regular files."""
        ids: dict[bytes, str] = {}
        for top, names in self._by_repository(paths).items():
            lines = b"".join(_quoted(name) + b"\n" for name in names.values())
            answers = ask_git(top, "hash-object", "--stdin-paths", stdin=lines).decode().split()
            ids.update(zip(names, answers, strict=True))
        return ids

    def checked_out(
        self, store: Store, tree: str, paths: list[bytes], new_rules: list[bytes] | None
    ) -> dict[bytes, Blob]:
        """Return these files of the tree as a checkout would write them.

        `new_rules` are all the tree's .gitattributes if the folder is about to get other ones, and else None.
        """
        files = {}
        rules = self._by_repository(new_rules or [])
        for top, names in self._by_repository(paths).items():
            with tempfile.TemporaryDirectory() as scratch:
                output = Path(scratch, "files")
                output.mkdir()
                objects = os.fsdecode(_quoted(os.fsencode(store.git_dir / "objects")))
                variables = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_ALTERNATE_OBJECT_DIRECTORIES": objects}
                if not top.is_relative_to(self._folder):  # upstream's large files are not on this repository's server
                    variables["GIT_LFS_SKIP_SMUDGE"] = "1"
                if new_rules is not None:  # git takes the rules from the index only where it finds none among the files
                    self._copy_outer_rules(top, output)
                    variables["GIT_WORK_TREE"] = str(output)
                lines = []
                for path, name in (names | rules.get(top, {})).items():
                    entry = store.leaf(tree, path)
                    assert entry
                    lines.append(b"%o %s\t%s\0" % (entry[0], entry[1].encode(), name))
                settings = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false")
                indexing = ("update-index", "-z", "--index-info")
                ask_git(top, *settings, *indexing, stdin=b"".join(lines), variables=variables)
                writing = ("checkout-index", f"--prefix={output}/", "-z", "--stdin")
                ask_git(top, *settings, *writing, stdin=b"\0".join(names.values()) + b"\0", variables=variables)
                for path, name in names.items():
                    blob = disk.read_file(output, name)
                    assert blob
                    files[path] = blob
        for path in paths:
            entry = store.leaf(tree, path)
            if entry and path not in files:
                files[path] = Blob(entry[0], store.data(entry[1]))
        return files

    def _copy_outer_rules(self, top: Path, output: Path) -> None:
        """Copy the .gitattributes of the folders above this one, as far as they are in the repository."""
        for above in self._folder.parents:
            rules = above / os.fsdecode(ATTRIBUTES)
            if above.is_relative_to(top) and rules.is_file():
                copy = output / rules.relative_to(top)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(rules.read_bytes())

    def _by_repository(self, paths: Iterable[bytes]) -> dict[Path, dict[bytes, bytes]]:
        """Group the paths by their repository, each with the name that it has there."""
        groups: dict[Path, dict[bytes, bytes]] = defaultdict(dict)
        for path in paths:
            file = self._folder / os.fsdecode(path)
            top = next((top for top in self._tops if top in file.parents), None)
            if top:
                groups[top][path] = os.fsencode(file.relative_to(top))
        return groups


def _has_sha1_ids(top: Path) -> bool:
    """Whether git can convert the store's objects in this repository."""
    return ask_git(top, "rev-parse", "--show-object-format").strip() == b"sha1"


def _quoted(name: bytes) -> bytes:
    """Return a name in the quotes that git reads, in which any byte is safe."""
    return b'"%s"' % b"".join(b"\\%03o" % byte for byte in name)
