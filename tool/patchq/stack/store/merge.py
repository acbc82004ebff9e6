"""Three-way merges of trees, away from the work tree."""

import os
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from patchq.git import Git
from patchq.stack.store import disk
from patchq.stack.store.entry import Entry
from patchq.stack.store.objects import Store
from patchq.treepath import parents

_SETTINGS = ("-c", "merge.directoryRenames=true", "-c", "merge.renameLimit=0")


@dataclass(frozen=True)
class Merged:
    tree: str  # with markers where there are conflicts
    stages: list[str] = field(default_factory=list)  # as `git ls-files --unmerged` lists them

    @property
    def conflicts(self) -> list[str]:
        return list(dict.fromkeys(stage.partition("\t")[2] for stage in self.stages))


def merge(
    store: Store,
    base: str,
    ours: str,
    theirs: str,
    label: str = "",
    *,
    style: str = "merge",
    favour_theirs: bool = False,
) -> Merged:
    """Carry the change from `base` to `theirs` over to `ours`. `label` names `theirs` in markers of git's `style`."""
    changes = {path: store.leaf(theirs, path) for path in store.differences(base, theirs)}
    if all(
        _is_untouched(store, base, ours, path) or store.entry(ours, path) == (new or ())
        for path, new in changes.items()
    ):
        return Merged(store.edit(ours, changes))
    options = ["--theirs"] if favour_theirs else []
    if all(store.leaf(tree, path) for path in changes for tree in (base, ours, theirs)):
        options.append("--no-renames")

    # libgit2 gives up on renames where more than 200 files differ, and `git merge-tree` takes a base only from 2.40.
    with tempfile.TemporaryDirectory() as name:
        folder, index = Path(name, "files"), Path(name, "index")
        folder.mkdir()
        git = Git(store.git_dir, folder)
        git.run("read-tree", ours, index=index)
        labels = {f"GITHEAD_{ours}": "upstream and the patches before", f"GITHEAD_{theirs}": label or "the patch"}
        command = (
            *_SETTINGS,
            "-c",
            f"merge.conflictStyle={style}",
            "merge-recursive",
            "--diff-algorithm=myers",  # newer releases of git default to histogram, which has other conflicts
            *options,
            base,
            "--",
            ours,
            theirs,
        )
        git.run(*command, index=index, variables=labels, success=(0, 1))
        stages = [os.fsdecode(line) for line in git.run("ls-files", "--unmerged", "-z", index=index).split(b"\0")[:-1]]
        unmerged = _unmerged_files(store, folder, stages)
        if unmerged:
            git.run("update-index", "--force-remove", "-z", "--stdin", stdin=b"\0".join([*unmerged, b""]), index=index)
        tree = git.line("write-tree", index=index)
    placed = {path + b"~file" if store.is_folder(tree, path) else path: entry for path, entry in unmerged.items()}
    return Merged(store.edit(tree, placed), stages)


def merge_bytes(base: bytes, ours: bytes, theirs: bytes, *, union: bool = False) -> tuple[bytes, bool]:
    """Merge three texts by lines, and say whether they conflict. With `union`, a conflict keeps both sides."""
    with tempfile.TemporaryDirectory() as name:
        paths = [Path(name, side) for side in ("ours", "base", "theirs")]
        for path, data in zip(paths, (ours, base, theirs), strict=True):
            path.write_bytes(data)
        options = ["--union"] if union else []
        with Git(Path(name, "none")).start("merge-file", "--stdout", *options, *map(str, paths)) as process:
            merged = process.communicate()[0]
    return merged, process.returncode != 0


def has_markers(data: bytes) -> bool:
    return all(re.search(pattern, data, re.MULTILINE) for pattern in (rb"^<{7} ", rb"^>{7} "))


def _is_untouched(store: Store, base: str, ours: str, path: bytes) -> bool:
    """Whether our side has left a path alone, and the folders above it, which it might have renamed."""
    folders = (
        store.is_folder(base, parent) == store.is_folder(ours, parent)
        and store.leaf(base, parent) == store.leaf(ours, parent)
        for parent in parents(path)
    )
    return store.entry(base, path) == store.entry(ours, path) and all(folders)


def _unmerged_files(store: Store, folder: Path, stages: list[str]) -> dict[bytes, Entry]:
    """Return what git wrote for each path, or else our side of it, or else theirs."""
    files: dict[bytes, Entry] = {}
    for stage in stages:
        fields, _, name = stage.partition("\t")
        mode, object_id, side = fields.split()
        if not files.get(path := os.fsencode(name)):
            blob = disk.read_file(folder, path)
            files[path] = store.add_blob(blob) if blob else (int(mode, 8), object_id) if side != "1" else None
    return files
