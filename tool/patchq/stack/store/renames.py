"""Where upstream has moved its files, found once for all the merges between two versions of it."""

from patchq.git import Git
from patchq.stack.store.objects import Store


class Renames:
    """Answers for a run of merges whose two sides differ in much the same way, as those of one rebase do.

    An earlier answer is used only where the trees bear it out. Otherwise git looks at the files that none explains.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._targets: dict[bytes, bytes] = {}
        self._tried: dict[bytes, frozenset[bytes]] = {}  # for a file with no new name, the new files that it is not

    def targets(self, base: str, ours: str, paths: list[bytes]) -> list[bytes]:
        """Return the names in `ours` of these files that only `base` has. One that was deleted has none."""
        unknown = [path for path in paths if not self._holds(base, ours, path)]
        if unknown:
            self._search(base, ours, unknown)
        return [self._targets[path] for path in paths if self._holds(base, ours, path)]

    def _holds(self, base: str, ours: str, path: bytes) -> bool:
        target = self._targets.get(path)
        return bool(target and self._store.leaf(ours, target) and not self._store.leaf(base, target))

    def _search(self, base: str, ours: str, wanted: list[bytes]) -> None:
        store = self._store
        differing = store.differences(base, ours)
        gone = [path for path in differing if not store.leaf(ours, path)]
        explained = {path: self._targets[path] for path in gone if self._holds(base, ours, path)}
        added = frozenset(path for path in differing if not store.leaf(base, path)) - {*explained.values()}
        if all(added <= self._tried.get(path, frozenset()) for path in wanted):
            return
        gone = [path for path in gone if path not in explained]
        trees = store.only(base, gone), store.only(ours, added)
        store.write_out(*trees)
        # libgit2 has another measure of likeness than git, and gives up where more than 200 files differ.
        options = "-r", "-z", "-M", "-l0", "--no-rename-empty", "--diff-filter=R", "--name-status"
        words = Git(store.git_dir).run("diff-tree", *options, *trees).split(b"\0")
        found = dict(zip(words[1::3], words[2::3], strict=True))
        self._targets |= found
        self._tried |= {path: added for path in gone if path not in found}
