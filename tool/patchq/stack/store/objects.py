"""Trees and commits in a repository's object store."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from patchq.errors import MachineError
from patchq.series.model import SUBMODULE, Author, Blob
from patchq.stack.store.entry import Entry

if TYPE_CHECKING:
    import pygit2

_TREE = 0o40000
_CACHED_FILES = 256
_CACHED_COMMITS = 1024
_COMMIT = re.compile(rb"tree (\w+)\n(?:parent (\w+))?")
_ENCODING = re.compile(rb"^encoding ([ -~]+)", re.MULTILINE)
_AUTHOR = re.compile(r"^author (.*?) ?<(.*?)>(?: +(-?\d+) ([+-]\d+))?", re.MULTILINE)


@dataclass(frozen=True)
class StoredCommit:
    id: str
    tree: str
    parent: str
    author: Author
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


def load_library() -> None:
    """Import pygit2, which takes a sixth of an apply. So a transaction does that while it waits for git."""
    import pygit2  # noqa: F401


def open_repository(git_dir: Path) -> "pygit2.Repository":
    """Open a repository without the user's git settings. The owner is not checked, as `safe.directory` is one."""
    import pygit2

    for level in (pygit2.enums.ConfigLevel.SYSTEM, pygit2.enums.ConfigLevel.XDG, pygit2.enums.ConfigLevel.GLOBAL):
        pygit2.settings.search_path[level] = ""
    pygit2.option(pygit2.enums.Option.SET_OWNER_VALIDATION, 0)
    # Hashing each object again as it is read takes longer than the reading. zlib's checksum still shows damage.
    pygit2.option(pygit2.enums.Option.ENABLE_STRICT_HASH_VERIFICATION, 0)
    return pygit2.Repository(str(git_dir), pygit2.enums.RepositoryOpenFlag.NO_SEARCH)


@lru_cache(maxsize=1 << 14)
def _tree_row(item: tuple[bytes, tuple[int, str]]) -> tuple[bytes, bytes]:
    """Return an entry's sort key and its bytes in a tree. git sorts a folder as if its name ended in a slash."""
    name, (mode, object_id) = item
    row = b"%o %s\0%s" % (mode, name, bytes.fromhex(object_id))
    if mode == _TREE:
        return name + b"/", row
    return name, row


class Store:
    """Reads and edits trees along the changed paths only. Names are bytes, which pygit2's TreeBuilder cannot take."""

    def __init__(self, git_dir: Path) -> None:
        import pygit2

        self.git_dir = git_dir
        self._library = pygit2
        self.repository = open_repository(git_dir)
        self.data = lru_cache(_CACHED_FILES)(self._read)
        self.read_commit = lru_cache(_CACHED_COMMITS)(self._read_commit)
        self._folders: dict[str, dict[bytes, tuple[int, str]]] = {"": {}}

    def ref(self, name: str) -> str:
        """Return the commit that a ref points at, or "" if there is no such ref."""
        reference = self.repository.references.get(name)
        if not reference:
            return ""
        return str(reference.target)

    def tree_of(self, commit: str) -> str:
        """Return a commit's tree id, or "" for no commit."""
        if not commit:
            return ""
        return self.read_commit(commit).tree

    def _read(self, object_id: str) -> bytes:
        with self._reading(object_id):
            return self.repository.odb.read(object_id)[1]

    @contextmanager
    def _reading(self, object_id: str) -> Iterator[None]:
        try:
            yield
        except (self._library.GitError, KeyError, ValueError, OSError) as error:
            raise MachineError(
                f"git's object {object_id} in {self.git_dir} is missing or damaged",
                detail=str(error) if not isinstance(error, KeyError) else "",
                hint="Move that repository aside and run the command again. Then copy back any work that it had.",
            ) from None

    def has(self, object_id: str) -> bool:
        return self.repository.odb.exists(object_id)

    def write_out(self, *object_ids: str) -> None:
        """Make sure that git can read these files and trees. This store writes them at once."""

    def _read_commit(self, commit: str) -> StoredCommit:
        """Read a commit, or a tag's, from its raw text, as pygit2 trims the punctuation from an author's name."""
        raw = self.data(commit)
        while raw.startswith(b"object "):
            raw = self.data(raw.split(maxsplit=2)[1].decode())
        with self._reading(commit):
            start = _COMMIT.match(raw)
            if not start:
                raise ValueError("it is no commit")
        encoding = _ENCODING.search(raw.partition(b"\n\n")[0])
        try:
            text = raw.decode(encoding[1].decode() if encoding else "utf-8", "replace")
        except LookupError:  # git takes any word for `i18n.commitEncoding`, and leaves such a message as it is
            text = raw.decode(errors="replace")
        headers, _, message = text.partition("\n\n")
        match = _AUTHOR.search(headers)
        if match:
            author = Author(match[1], match[2])
        else:
            author = Author()
        if match and match[3]:
            author = replace(author, time=int(match[3]), zone=match[4])
        return StoredCommit(commit, start[1].decode(), (start[2] or b"").decode(), author, message)

    def chain(self, base: str, tip: str) -> list[StoredCommit]:
        """List the first-parent commits after `base` up to `tip`, or from the root if they do not pass `base`."""
        commits = []
        while tip and tip != base:
            commits.append(self.read_commit(tip))
            tip = commits[-1].parent
        return commits[::-1]

    def changes(self, commit: StoredCommit) -> dict[bytes, Entry]:
        """Return what the commit has at each path that it changes."""
        return {p: self.leaf(commit.tree, p) for p in self.differences(self.tree_of(commit.parent), commit.tree)}

    def is_folder(self, tree: str, path: bytes) -> bool:
        return (self.entry(tree, path) or (0,))[0] == _TREE

    def folder(self, tree: str) -> dict[bytes, tuple[int, str]]:
        if tree not in self._folders:
            with self._reading(tree):
                entries = self.repository[tree].peel(self._library.Tree)
            self._folders[tree] = {entry.raw_name or b"": (int(entry.filemode), str(entry.id)) for entry in entries}
        return self._folders[tree]

    def entry(self, tree: str, path: bytes) -> Entry:
        """Return what is at `path`, folders included."""
        found: Entry = (_TREE, tree)
        for name in path.split(b"/"):
            if found and found[0] == _TREE:
                found = self.folder(found[1]).get(name)
            else:
                found = None
        return found

    def leaf(self, tree: str, path: bytes) -> Entry:
        found = self.entry(tree, path)
        if found and found[0] == _TREE:
            return None
        return found

    def outline(self, tree: str, path: bytes) -> Entry:
        """Return what is at `path`, with the same value for every folder."""
        found = self.entry(tree, path)
        if found and found[0] == _TREE:
            return _TREE, ""
        return found

    def differences(self, old: str, new: str, prefix: bytes = b"") -> list[bytes]:
        """Return the paths of the files that two trees do not share."""
        paths = []
        before = self.folder(old)
        after = self.folder(new)
        for name in sorted({name for name, _ in before.items() ^ after.items()}):
            sides = before.get(name), after.get(name)
            if any(side and side[0] != _TREE for side in sides):
                paths.append(prefix + name)
            old_folder, new_folder = (side[1] if side and side[0] == _TREE else "" for side in sides)
            paths += self.differences(old_folder, new_folder, prefix + name + b"/")
        return paths

    def add_blob(self, blob: Blob) -> Entry:
        return blob.mode, blob.stored_as or self._write("blob", blob.data)

    def _write(self, kind: str, data: bytes) -> str:
        return str(self.repository.write(self._library.enums.ObjectType[kind.upper()], data))

    def edit(self, tree: str, changes: Mapping[bytes, Entry]) -> str:
        """Return a tree with these files set, or removed where the entry is None. Folders that become empty go."""
        folder = dict(self.folder(tree))
        below: dict[bytes, dict[bytes, Entry]] = {}
        for path, entry in changes.items():
            name, _, rest = path.partition(b"/")
            if rest:
                below.setdefault(name, {})[rest] = entry
            elif entry:
                folder[name] = entry
            elif folder.get(name, (_TREE,))[0] != _TREE:
                del folder[name]
        for name, inner in below.items():
            mode, child = folder.get(name, (_TREE, ""))
            if mode == _TREE or any(inner.values()):
                folder[name] = _TREE, self.edit(child if mode == _TREE else "", inner)
                if not self.folder(folder[name][1]):
                    del folder[name]
        raw = b"".join([row for _, row in sorted(map(_tree_row, folder.items()))])
        tree = self._write("tree", raw)
        self._folders[tree] = folder
        return tree

    def only(self, tree: str, paths: Iterable[bytes]) -> str:
        """Return a tree with those of these files that the given one has."""
        entries = {path: self.leaf(tree, path) for path in paths}
        return self.edit("", {path: entry for path, entry in entries.items() if entry})

    def commit(self, tree: str, parent: str, message: str, author: Author = Author()) -> str:  # noqa: B008
        """Write a commit. The author is the committer too, so that the id depends on nothing but the arguments."""
        person = f"{author.name} <{author.email}> {author.time} {author.zone}"
        parents = ""
        if parent:
            parents = f"parent {parent}\n"
        raw = f"tree {tree}\n{parents}author {person}\ncommitter {person}\n\n{message}"
        return self._write("commit", raw.encode(errors="replace"))

    def hold(self, commits: list[str], tree: str) -> str:
        """Write a commit that has these as its parents, so that one ref keeps them all."""
        person = "patchq <patchq@localhost> 0 +0000"
        parents = "".join(f"parent {commit}\n" for commit in dict.fromkeys(commits))
        raw = f"tree {tree}\n{parents}author {person}\ncommitter {person}\n\nCommits that wait\n"
        return self._write("commit", raw.encode())


class TreeView:
    """One stored tree, as `series.apply` reads it. `seen` has all that the answers depended on."""

    def __init__(self, store: Store, tree: str) -> None:
        self._store = store
        self._tree = tree
        self.seen: dict[bytes, Entry] = {}

    def is_leaf(self, path: bytes) -> bool:
        return self._leaf(path) is not None

    def is_folder(self, path: bytes) -> bool:
        return self._leaf(path) is None and self.seen[path] is not None

    def read(self, path: bytes) -> Blob | None:
        entry = self._leaf(path)
        if not entry or entry[0] == SUBMODULE:
            return None
        return Blob(entry[0], self._store.data(entry[1]), stored_as=entry[1])

    def files_at(self, path: bytes) -> list[bytes]:
        entry = self.seen[path] = self._store.entry(self._tree, path)
        if entry is None:
            return []
        if entry[0] == _TREE:
            return self._store.differences("", entry[1], path + b"/")
        return [path]

    def _leaf(self, path: bytes) -> Entry:
        entry = self.seen.setdefault(path, self._store.outline(self._tree, path))
        if entry and entry[0] == _TREE:
            return None
        return entry
