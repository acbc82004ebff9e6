"""Compare a folder's files with a tree, and tell those of an earlier tree from the user's."""

import os
from collections import defaultdict
from pathlib import Path

from patchq.errors import WouldLoseWorkError, listing
from patchq.readings import note_input
from patchq.series.model import EXECUTABLE, SYMLINK, Blob, blob_id
from patchq.stack.deliver.checkouts import Checkout, Files
from patchq.stack.deliver.conversions import ATTRIBUTES, Conversions
from patchq.stack.deliver.written import Written, by_path
from patchq.stack.store import disk
from patchq.stack.store.objects import Store
from patchq.stack.store.surprises import folded, folds_names
from patchq.treepath import show

Versions = dict[bytes, set[str]]  # the ids at which each path may be overwritten, or removed if it is not wanted


class FolderComparison:
    def __init__(
        self, store: Store, tree: str, folder: Path, conversions: Conversions, checkouts: list[Checkout]
    ) -> None:
        self._store = store
        self._tree = tree
        self._folder = folder
        self._conversions = conversions
        self._checkouts = checkouts
        self.found: dict[bytes, Blob] = {}

    def changes(self, wanted: Files, earlier: list[Files], last: Written | None) -> dict[bytes, Blob | None]:
        """Return the files to write, and None for those to remove. Raise if that would lose one of the user's."""
        versions = _versions(self._folder, wanted, [wanted, *earlier])
        ids = self._read(versions, last)

        rules = [path for path in versions if path.rpartition(b"/")[2] == ATTRIBUTES]
        has_new_rules = any(ids.get(path) != wanted.get(path) for path in rules)
        # A file is settled if no series has had another version, and git would call it unchanged. Any other is
        # compared with what a checkout gives, since git does not see a change of line ends in a text file.
        unsettled = [path for path in wanted if has_new_rules or not self._is_settled(path, ids, versions)]
        new_rules = None
        if has_new_rules:
            new_rules = [path for path in rules if path in wanted]
        right = self._conversions.checked_out(self._store, self._tree, unsettled, new_rules)

        changes: dict[bytes, Blob | None] = {path: None for path in self.found if path not in wanted}
        for path, blob in right.items():
            old = self.found.get(path)
            if old is None or (old.mode, old.data) != (blob.mode, blob.data):
                changes[path] = blob
        edited = [path for path in changes if path in ids and not self._is_known(path, ids[path], versions[path])]
        self._refuse(edited + self._with_own_mode(changes, last), changes)
        for path in changes.keys() & self.found.keys():
            note_input(self.found[path].data, self._folder / os.fsdecode(path))
        return dict(sorted(changes.items()))

    def _read(self, versions: Versions, last: Written | None) -> Files:
        """Read the files at these paths, and return the id that each has once git's conversions are taken back."""
        converted = {}
        if last:
            converted = by_path(last.converted)
        ids = {}
        unknown = []
        for path in sorted(versions):
            blob = disk.read_file(self._folder, path)
            if blob is None:
                continue
            self.found[path] = blob
            ids[path] = blob_id(blob.data)
            if last and converted.get(path) == ids[path]:
                ids[path] = last.files[os.fsdecode(path)]
            elif ids[path] not in versions[path] and blob.mode != SYMLINK:
                unknown.append(path)
        return ids | self._conversions.ids_in_git(unknown)

    def _is_settled(self, path: bytes, ids: Files, versions: Versions) -> bool:
        entry = self._store.leaf(self._tree, path)
        assert entry
        return versions[path] == {ids.get(path)} and self.found[path].mode == entry[0]

    def _is_known(self, path: bytes, object_id: str, versions: set[str]) -> bool:
        """Whether a file is one of these versions. A copy may have come through a git that changed its line ends."""
        if object_id in versions:
            return True
        if self._checkouts:
            return False
        with_lf = self.found[path].data.replace(b"\r\n", b"\n")
        if blob_id(with_lf) in versions:
            return True
        stored = [self._store.data(version) for version in versions if self._store.has(version)]
        return any(data.replace(b"\r\n", b"\n") == with_lf for data in stored)

    def _with_own_mode(self, changes: dict[bytes, Blob | None], last: Written | None) -> list[bytes]:
        """Return the files of a checkout that the user has made executable, or not, and that would lose that."""
        if not changes or (last and last.executable is None):
            return []
        paths = []
        for path in (path for checkout in self._checkouts for path in checkout.changed_modes()):
            new = changes.get(path)
            if new is None or path not in self.found or new.mode == self.found[path].mode:
                continue
            is_executable = self.found[path].mode == EXECUTABLE
            if last is None or is_executable != (os.fsdecode(path) in (last.executable or ())):
                paths.append(path)
        return paths

    def _refuse(self, edited: list[bytes], changes: dict[bytes, Blob | None]) -> None:
        in_the_way = []
        for path, blob in changes.items():
            if blob and path not in self.found:
                in_the_way += [other for other in disk.obstacles(self._folder, path) if other not in changes]
        if edited or in_the_way:
            raise WouldLoseWorkError(
                f"{self._folder} has files that are edited, or in the way of a file of the series:",
                detail=listing(map(show, sorted({*edited, *in_the_way}))),
                hint="Nothing has changed. Make those edits in the work tree and run `patchq export`, or remove the\n"
                "files.",
            )


def _versions(folder: Path, wanted: Files, trees: list[Files]) -> Versions:
    """Gather each path's ids. Where the file system takes an old name for a wanted one, they count as one path."""
    spelling = {}
    if folds_names(folder):
        spelling = {folded(path): path for path in wanted}
    versions: Versions = defaultdict(set)
    for files in trees:
        for path, object_id in files.items():
            if spelling:
                path = spelling.get(folded(path), path)
            versions[path].add(object_id)
    return versions
