"""Three-way merges of trees, away from the work tree. The cost follows what their side touches, not the tree's size.

Lines are merged in this process, by the library that git uses too. Whatever is about whole files goes to git itself,
which is given trees cut down to the files that can matter.
"""

import os
import re
import tempfile
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from patchq.git import Git
from patchq.series.model import EXECUTABLE, REGULAR, Blob
from patchq.stack.store import disk
from patchq.stack.store.clashes import merge_in_parts, their_way
from patchq.stack.store.entry import Entry
from patchq.stack.store.line_merge import merge_bytes
from patchq.stack.store.objects import Store
from patchq.stack.store.renames import Renames
from patchq.treepath import parents

_SETTINGS = ("-c", "merge.directoryRenames=true", "-c", "merge.renameLimit=0")
OUR_LABEL = "upstream and the patches before"
ANY_STYLE = ""  # of markers that nobody will edit, which need not be drawn as tightly as git's
_BINARY_PROBE = 8000  # the bytes in which git looks for a NUL
_MERGE_ATTRIBUTE = re.compile(rb"^[ \t]*([^#\s]\S*)[ \t].*(?:merge|binary|conflict-marker-size)", re.MULTILINE)
_PLACEHOLDER = b".patchq-folder"


@dataclass(frozen=True)
class Merged:
    tree: str  # with markers where there are conflicts
    stages: list[str] = field(default_factory=list)  # as `git ls-files --unmerged` lists them

    @property
    def conflicts(self) -> list[str]:
        return list(dict.fromkeys(stage.partition("\t")[2] for stage in self.stages))

    def sides(self, path: str) -> tuple[Entry, Entry, Entry]:
        """Return the base's version of a file in conflict, ours and theirs."""
        found: dict[str, Entry] = {}
        for stage in self.stages:
            fields, _, name = stage.partition("\t")
            mode, object_id, side = fields.split()
            if name == path:
                found[side] = int(mode, 8), object_id
        return found.get("1"), found.get("2"), found.get("3")


def merge(
    store: Store,
    base: str,
    ours: str,
    theirs: str,
    label: str = "",
    *,
    style: str = "merge",
    favour_theirs: bool = False,
    renames: Renames | None = None,
) -> Merged:
    """Carry the change from `base` to `theirs` over to `ours`. `label` names `theirs` in markers of git's `style`.

    Give one `renames` to all the merges between two versions of upstream.
    """
    if base == ours:
        return Merged(theirs)
    job = _Merge(store, base, ours, theirs, label or "the patch", style, favour_theirs, renames or Renames(store))
    return job.by_lines() or job.by_git()


def is_text(store: Store, entry: Entry) -> bool:
    """Whether git would merge the file by lines, unless an attribute says otherwise."""
    return bool(entry and entry[0] in (REGULAR, EXECUTABLE) and b"\0" not in store.data(entry[1])[:_BINARY_PROBE])


@dataclass
class _Merge:
    store: Store
    base: str
    ours: str
    theirs: str
    label: str
    style: str
    favour_theirs: bool
    renames: Renames

    def __post_init__(self) -> None:
        store = self.store
        self.changes = {path: store.leaf(self.theirs, path) for path in store.differences(self.base, self.theirs)}
        # If they have removed a folder, they may have renamed it, and then our new files in it go along.
        removed = [path for path, entry in self.changes.items() if not entry]
        self.left_behind = [
            path
            for folder in self._vanished(self.theirs, removed)
            for path in store.differences(
                self._folder(self.base, folder), self._folder(self.ours, folder), folder + b"/"
            )
        ]

    def by_lines(self) -> Merged | None:
        """Return the merge if it is a matter of each file alone: of its lines, or of our having deleted it."""
        store = self.store
        if self.left_behind:
            return None
        files: dict[bytes, Entry] = {}
        conflicts: dict[bytes, tuple[Entry, Entry, Entry]] = {}
        for path, new in self.changes.items():
            if self._is_untouched(path) or (new and store.entry(self.ours, path) == new):
                files[path] = new
                continue
            old = store.leaf(self.base, path)
            target = None
            if is_text(store, old) and is_text(store, new):
                target = self._our_name(path)
            if not (old and new and target) or self._has_attribute(target):
                return None
            own = store.entry(self.ours, target)
            if own is None:
                files[path] = new
                conflicts[path] = old, None, new
                continue
            if not is_text(store, own):
                return None
            labels = OUR_LABEL, self.label
            if target != path:
                labels = f"{OUR_LABEL}:{os.fsdecode(target)}", f"{self.label}:{os.fsdecode(path)}"
            parts = merge_in_parts(store, old, own, new)
            has_conflicts = len(parts) > 1 and not self.favour_theirs
            if not has_conflicts:
                data = their_way(parts)
            elif self.style == ANY_STYLE:
                data = b"".join(part if isinstance(part, bytes) else part.with_markers(*labels) for part in parts)
            else:
                texts = store.data(old[1]), store.data(own[1]), store.data(new[1])
                data = merge_bytes(*texts, labels=(os.fsencode(labels[0]), os.fsencode(labels[1])))[0]
            mode = own[0]
            if mode == old[0]:
                mode = new[0]
            files[target] = store.add_blob(Blob(mode, data))
            if has_conflicts:
                conflicts[target] = old, own, new
        if conflicts and self.style not in ("merge", ANY_STYLE):
            return None
        stages = [
            f"{entry[0]:o} {entry[1]} {side}\t{os.fsdecode(path)}"
            for path in sorted(conflicts)
            for side, entry in enumerate(conflicts[path], 1)
            if entry
        ]
        return Merged(store.edit(self.ours, files), stages)

    def _is_untouched(self, path: bytes) -> bool:
        """Whether our side has left a path alone, and the folders above it, which it might have renamed."""
        store = self.store
        folders = (store.outline(self.base, parent) == store.outline(self.ours, parent) for parent in parents(path))
        return store.entry(self.base, path) == store.entry(self.ours, path) and all(folders)

    def _our_name(self, path: bytes) -> bytes | None:
        """Return where we have, or had, a file that they change. None if another file may claim that name."""
        store = self.store
        if store.entry(self.ours, path):
            return path
        if not all(self.changes.values()):  # they may have renamed the folder that it went to
            return None
        for target in self.renames.targets(self.base, self.ours, [path]):
            is_taken = store.entry(self.theirs, target) or any(store.leaf(self.theirs, p) for p in parents(target))
            if is_taken:
                return None
            return target
        if any(store.leaf(self.ours, parent) for parent in parents(path)):
            return None
        return path

    def _has_attribute(self, path: bytes) -> bool:
        """Whether a .gitattributes may say how to merge the file. A yes that is wrong only costs time."""
        for file in _attribute_files(path):
            entry = self.store.leaf(self.ours, file)
            if not entry:
                continue
            for pattern in _MERGE_ATTRIBUTE.findall(self.store.data(entry[1])):
                if re.search(rb'["\\[]', pattern) or fnmatchcase(path.rpartition(b"/")[2], pattern.rpartition(b"/")[2]):
                    return True
        return False

    def by_git(self) -> Merged:
        store = self.store
        trees = self.base, self.ours, self.theirs
        paths = {*self.changes, *self.left_behind}
        # A new file follows its folder, and git tells where that went from all the files that it had.
        added = [path for path in self.changes if not store.leaf(self.base, path)]
        for folder in self._vanished(self.ours, added):
            paths.update(store.differences("", self._folder(self.base, folder), folder + b"/"))
        gone = [path for path in paths if store.leaf(self.base, path) and not store.leaf(self.ours, path)]
        paths.update(self.renames.targets(self.base, self.ours, gone))
        while True:
            paths |= self._in_the_way(paths)
            shown = paths | {file for path in paths for file in _attribute_files(path)}
            base, ours, theirs = (self._cut_down(tree, shown) for tree in trees)
            merged = self._run_git(base, ours, theirs)
            written = {path for path in store.differences(ours, merged.tree) if not path.endswith(_PLACEHOLDER)}
            # A file that followed its folder may have landed on one that git was not shown.
            hidden = self._in_the_way(written | {*map(os.fsencode, merged.conflicts)}) - shown
            if not hidden:
                files = {path: store.leaf(merged.tree, path) for path in written}
                return Merged(store.edit(self.ours, files), merged.stages)
            paths |= hidden

    def _folder(self, tree: str, path: bytes) -> str:
        entry = self.store.entry(tree, path)
        if entry and self.store.is_folder(tree, path):
            return entry[1]
        return ""

    def _vanished(self, side: str, paths: list[bytes]) -> set[bytes]:
        """Return the outermost folders above these paths that the base has and this side lacks."""
        folders = {parent for path in paths for parent in parents(path)}
        gone = {folder for folder in folders if self._folder(self.base, folder) and not self._folder(side, folder)}
        return {folder for folder in gone if folder.rpartition(b"/")[0] not in gone}

    def _in_the_way(self, paths: set[bytes]) -> set[bytes]:
        """Return the files that any side has at these paths, below them, or in place of a folder above them."""
        store = self.store
        found: set[bytes] = set()
        for tree in (self.base, self.ours, self.theirs):
            for path in paths:
                found.update(name for name in (*parents(path), path) if store.leaf(tree, name))
                found.update(store.differences("", self._folder(tree, path), path + b"/"))
        return found

    def _cut_down(self, tree: str, paths: set[bytes]) -> str:
        """Return a tree of these files alone. An empty file stands for the rest of a folder, which has not moved."""
        folders = {parent for path in paths for parent in parents(path)}
        kept = [folder for folder in folders if self._folder(self.base, folder) and self._folder(tree, folder)]
        empty = self.store.add_blob(Blob(REGULAR, b""))
        return self.store.edit(self.store.only(tree, paths), {folder + b"/" + _PLACEHOLDER: empty for folder in kept})

    def _run_git(self, base: str, ours: str, theirs: str) -> Merged:
        """Run `git merge-recursive`, as `git merge-tree` takes a base only from 2.40."""
        store = self.store
        store.write_out(base, ours, theirs)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name, "files")
            folder.mkdir()
            index = Path(name, "index")
            git = Git(store.git_dir, folder)
            git.run("read-tree", ours, index=index)
            labels = {f"GITHEAD_{ours}": OUR_LABEL, f"GITHEAD_{theirs}": self.label}
            settings = (*_SETTINGS, "-c", f"merge.conflictStyle={self.style or 'merge'}")
            options = ["--diff-algorithm=myers"]  # newer releases default to histogram, which has other conflicts
            if self.favour_theirs:
                options.append("--theirs")
            command = (*settings, "merge-recursive", *options, base, "--", ours, theirs)
            git.run(*command, index=index, variables=labels, success=(0, 1))
            rows = git.run("ls-files", "--stage", "-z", index=index).split(b"\0")[:-1]
            files = {}
            stages = []
            for row in rows:
                fields, _, path = row.partition(b"\t")
                mode, object_id, side = fields.decode().split()
                if side == "0":
                    files[path] = int(mode, 8), object_id
                else:
                    stages.append(os.fsdecode(row))
            unmerged = {path: entry for path, entry in _unmerged_files(store, folder, stages).items() if entry}
        # Where git moves a folder, it may not see that a file has the folder's new name.
        folders = {parent for path in files | unmerged for parent in parents(path)}
        for path in folders & files.keys():
            stages.append(f"{files[path][0]:o} {files[path][1]} 2\t{os.fsdecode(path)}")
        placed = {path + b"~file" if path in folders else path: entry for path, entry in (files | unmerged).items()}
        return Merged(store.edit("", placed), stages)


def _attribute_files(path: bytes) -> list[bytes]:
    return [b".gitattributes", *(parent + b"/.gitattributes" for parent in parents(path))]


def has_markers(data: bytes) -> bool:
    return all(re.search(pattern, data, re.MULTILINE) for pattern in (rb"^<{7} ", rb"^>{7} "))


def _unmerged_files(store: Store, folder: Path, stages: list[str]) -> dict[bytes, Entry]:
    """Return what git wrote for each path, or else our side of it, or else theirs."""
    files: dict[bytes, Entry] = {}
    for stage in stages:
        fields, _, name = stage.partition("\t")
        mode, object_id, side = fields.split()
        path = os.fsencode(name)
        if not files.get(path):
            blob = disk.read_file(folder, path)
            if blob:
                files[path] = store.add_blob(blob)
            elif side != "1":
                files[path] = (int(mode, 8), object_id)
            else:
                files[path] = None
    return files
