"""Bring a folder of the project's own build to the pin plus the series, or back to the pin."""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from patchq.config import Project
from patchq.enclosing import ask_git, ask_paths, gitlink_at, is_ignored, is_in_repository, top_folder
from patchq.errors import MachineError, PatchError, PatchqError, UsageError, WouldLoseWorkError, listing
from patchq.git import GitError
from patchq.readings import note_input
from patchq.reporter import Reporter
from patchq.series.model import SUBMODULE, SYMLINK, Blob, blob_id
from patchq.stack.deliver.checkouts import Files, find_checkouts, moves
from patchq.stack.deliver.conversions import ATTRIBUTES, Conversions
from patchq.stack.deliver.written import NAME, Written, WrittenRecords, owner_of
from patchq.stack.replay.versions import apply_version
from patchq.stack.store import disk
from patchq.stack.store.base_tree import import_upstream
from patchq.stack.store.objects import Store
from patchq.stack.store.project_history import project_at
from patchq.stack.store.surprises import clashing_names, folded, folds_names, is_lfs_pointer, warn_of_pointers
from patchq.stack.transaction.step import Step
from patchq.stack.transaction.transaction import Transaction, transaction
from patchq.stack.writeback.project_file import Contents, project_file
from patchq.treepath import show

Versions = dict[bytes, set[str]]  # the ids at which each path may be overwritten, or removed if it is not wanted


@dataclass(frozen=True)
class Brought:
    tree: str
    written: list[str]
    removed: list[str]


def bring_into(project: Project, folder: Path, tree: str | None, reporter: Reporter) -> Brought:
    """Make the folder's files those of the tree, or with None those of the pin. Other files in it are left alone."""
    _check_folder(project, folder)
    with transaction(project, reporter) as change:
        project, store = change.project, change.store
        if tree and not (change.record and change.record.tree == tree):
            raise PatchqError("another command has changed the series meanwhile", hint="Run the command again.")
        upstream = import_upstream(project, store, reporter)
        tree = tree or upstream
        wanted = _files_of(store, tree)
        _refuse_clashes(folder, wanted)

        enclosing = _repository_that_commits(folder)
        records = WrittenRecords(project, folder, is_committed=bool(enclosing))
        last = records.last()
        last_pin = _last_pin(project, folder, last, wanted)
        checkouts = find_checkouts(change, folder, last_pin, is_known=bool(last))

        earlier = [wanted, _files_of(store, upstream), *(checkout.files() for checkout in checkouts)]
        for record in [last] if last else records.of_other_folders():
            earlier += [_by_path(record.files), _by_path(record.converted)]
        if change.record:
            earlier.append(_files_of(store, change.record.tree))
        if enclosing:
            earlier.append(_last_committed(change, folder))
        repositories = [enclosing] if enclosing else [checkout.top for checkout in checkouts]
        comparison = _Comparison(store, tree, folder, Conversions(folder, repositories), is_copy=not checkouts)
        changes = comparison.changes(wanted, _versions(folder, wanted, earlier))

        on_disk = {path: blob for path, blob in (comparison.found | changes).items() if blob and path in wanted}
        converted = {path: blob_id(blob.data) for path, blob in on_disk.items()}
        converted = {path: object_id for path, object_id in converted.items() if object_id != wanted[path]}
        written = Written(project.config.upstream.commit, _by_name(wanted), _by_name(converted), owner_of(project))
        contents: Contents = {}
        for path, blob in changes.items():
            contents[folder / os.fsdecode(path)] = project_file(blob.mode, blob.data) if blob else None
        if changes or written != last:
            contents |= records.change_to(written)
        heads = moves(project.root, checkouts)
        if contents or heads:
            into = os.path.relpath(folder, project.root)
            change.commit(Step("source --into", None, None, repositories=heads, into=into), contents)

        warn_of_pointers([path for path, blob in on_disk.items() if is_lfs_pointer(blob.data)], folder, reporter)
        if enclosing:
            _warn_of_ignored_files(folder, wanted, reporter)
        if not last:
            _warn_of_other_files(folder, wanted, reporter, is_in_git=bool(repositories))
    names = [os.fsdecode(path) for path, blob in changes.items() if blob]
    return Brought(tree, names, [os.fsdecode(path) for path, blob in changes.items() if not blob])


def _check_folder(project: Project, folder: Path) -> None:
    overlays = [project.path(overlay.folder) for overlay in project.config.upstream.overlays]
    own = [project.worktree, project.patches, project.root / ".patchq", top_folder(project.root) / ".git", *overlays]
    holds_any = project.root.is_relative_to(folder) or project.worktree.is_relative_to(folder)
    if holds_any or any(folder.is_relative_to(path) for path in own):
        raise UsageError(f"{folder} is, holds or lies in the project, its patches or the work tree")
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")


def _refuse_clashes(folder: Path, wanted: Files) -> None:
    if folds_names(folder) and (clashes := clashing_names(list(wanted))):
        raise MachineError(
            f"the file system of {folder} takes these names for one, so it cannot hold the tree:",
            detail=listing(clashes),
            hint="Give a folder on a case-sensitive volume, or add a patch that removes or renames one of each.",
        )


def _repository_that_commits(folder: Path) -> Path | None:
    """Return the top of the repository in which the folder is a copy that git would commit."""
    top = top_folder(folder)
    if top == folder or not is_in_repository(folder) or is_ignored(folder, is_folder=True):
        return None
    name = folder.relative_to(top)
    if any(gitlink_at(top, str(path)) for path in (name, *name.parents[:-1])):  # a submodule with no checkout
        return None
    return top


def _last_pin(project: Project, folder: Path, last: Written | None, wanted: Files) -> str:
    """Return the commit that this project last brought the folder to. Raise if it holds another project's tree."""
    if last is None:
        return ""
    if last.owner in ("", owner_of(project)):
        return last.commit
    if 2 * len(wanted.keys() & _by_path(last.files).keys()) <= len(last.files):  # so upstream has not just moved
        hint = "Nothing has changed. Give another folder, or remove this one."
        raise UsageError(f"{folder} holds the tree of another project of patchq's", hint=hint)
    return ""


def _files_of(store: Store, tree: str) -> Files:
    entries = {path: store.leaf(tree, path) for path in store.differences("", tree)}
    return {path: entry[1] for path, entry in entries.items() if entry and entry[0] != SUBMODULE}


def _by_path(files: dict[str, str]) -> Files:
    return {os.fsencode(name): object_id for name, object_id in files.items()}


def _by_name(files: Files) -> dict[str, str]:
    return {os.fsdecode(path): object_id for path, object_id in sorted(files.items())}


def _last_committed(change: Transaction, folder: Path) -> Files:
    """Return the files that the series gave when the project last committed this folder."""
    root = change.project.root
    with suppress(GitError, PatchError, UsageError):
        commit = ask_git(root, "--literal-pathspecs", "log", "-1", "--format=%H", "--", str(folder)).decode().strip()
        if commit:
            with project_at(root, commit) as past:
                if past:
                    series = apply_version(past.project, change.store, past.files, change.reporter)
                    return _files_of(change.store, series.tree)
    return {}


def _versions(folder: Path, wanted: Files, trees: list[Files]) -> Versions:
    """Gather each path's ids. Where the file system takes an old name for a wanted one, they count as one path."""
    spelling = {folded(path): path for path in wanted} if folds_names(folder) else {}
    versions: Versions = defaultdict(set)
    for files in trees:
        for path, object_id in files.items():
            versions[spelling.get(folded(path), path) if spelling else path].add(object_id)
    return versions


class _Comparison:
    """Compares the folder's files with a tree."""

    def __init__(self, store: Store, tree: str, folder: Path, conversions: Conversions, *, is_copy: bool) -> None:
        self._store = store
        self._tree = tree
        self._folder = folder
        self._conversions = conversions
        self._is_copy = is_copy
        self.found: dict[bytes, Blob] = {}

    def changes(self, wanted: Files, versions: Versions) -> dict[bytes, Blob | None]:
        """Return the files to write, and None for those to remove. Raise if that would lose one of the user's."""
        for path in sorted(versions):
            if blob := disk.read_file(self._folder, path):
                self.found[path] = blob
        ids = {path: blob_id(blob.data) for path, blob in self.found.items()}
        unknown = [path for path in ids if ids[path] not in versions[path] and self.found[path].mode != SYMLINK]
        ids |= self._conversions.ids_in_git(unknown)

        rules = [path for path in versions if path.rpartition(b"/")[2] == ATTRIBUTES]
        has_new_rules = any(ids.get(path) != wanted.get(path) for path in rules)
        # A file is settled if no series has had another version, and git would call it unchanged. Any other is
        # compared with what a checkout gives, since git does not see a change of line ends in a text file.
        unsettled = [path for path in wanted if has_new_rules or not self._is_settled(path, ids, versions)]
        new_rules = [path for path in rules if path in wanted] if has_new_rules else None
        right = self._conversions.checked_out(self._store, self._tree, unsettled, new_rules)

        changes: dict[bytes, Blob | None] = {path: None for path in self.found if path not in wanted}
        for path, blob in right.items():
            old = self.found.get(path)
            if old is None or (old.mode, old.data) != (blob.mode, blob.data):
                changes[path] = blob
        edited = [path for path in changes if path in ids and not self._is_known(path, ids[path], versions[path])]
        self._refuse(edited, changes)
        for path in changes.keys() & self.found.keys():
            note_input(self.found[path].data, self._folder / os.fsdecode(path))
        return dict(sorted(changes.items()))

    def _is_settled(self, path: bytes, ids: Files, versions: Versions) -> bool:
        entry = self._store.leaf(self._tree, path)
        assert entry
        return versions[path] == {ids.get(path)} and self.found[path].mode == entry[0]

    def _is_known(self, path: bytes, object_id: str, versions: set[str]) -> bool:
        """Whether a file is one of these versions. A copy may have come through a git that changed its line ends."""
        if object_id in versions:
            return True
        if not self._is_copy:
            return False
        with_lf = self.found[path].data.replace(b"\r\n", b"\n")
        if blob_id(with_lf) in versions:
            return True
        stored = [self._store.data(version) for version in versions if self._store.has(version)]
        return any(data.replace(b"\r\n", b"\n") == with_lf for data in stored)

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


def _warn_of_ignored_files(folder: Path, wanted: Files, reporter: Reporter) -> None:
    ignored = ask_paths(folder, "ls-files", "--others", "--ignored", "--exclude-standard")
    names = listing(f"  {name}" for name in ignored if os.fsencode(name) in wanted)
    if names:
        reporter.warn(f"git ignores these files in {folder}, so commit them with `git add --force`:\n{names}")


def _warn_of_other_files(folder: Path, wanted: Files, reporter: Reporter, *, is_in_git: bool) -> None:
    """Name the files that stay in a folder which had no record, as any of them may be of an earlier series."""
    if is_in_git:
        listed = ask_paths(folder, "ls-files", "--cached", "--others", "--exclude-standard")
        paths = [os.fsencode(name) for name in listed]
    else:
        paths = [file for child in folder.iterdir() for file in disk.obstacles(folder, os.fsencode(child.name))]
    others = [path for path in paths if path not in wanted and path != NAME.encode() and disk.read_file(folder, path)]
    if others:
        names = listing(f"  {show(path)}" for path in sorted(others))
        reporter.warn(f"these other files stay in {folder}. Remove any that an earlier series left:\n{names}")
