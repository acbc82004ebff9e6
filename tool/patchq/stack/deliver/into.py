"""Bring a folder of the project's own build to the pin plus the series, or back to the pin."""

import os
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from patchq.config import Project
from patchq.enclosing import ask_git, ask_paths, git_agrees, gitlink_at, is_ignored, top_folder
from patchq.errors import MachineError, PatchError, PatchqError, UsageError, WouldLoseWorkError, listing
from patchq.git import GitError
from patchq.reporter import Reporter
from patchq.series.folder import read_series
from patchq.series.model import EXECUTABLE, SUBMODULE, Blob, blob_id
from patchq.stack.deliver.checkouts import Files, find_checkouts, moves
from patchq.stack.deliver.comparison import FolderComparison
from patchq.stack.deliver.conversions import Conversions
from patchq.stack.deliver.written import NAME, Written, WrittenRecords, by_name, by_path, owner_of
from patchq.stack.replay.versions import apply_version
from patchq.stack.store import disk
from patchq.stack.store.base_tree import import_upstream
from patchq.stack.store.objects import Store
from patchq.stack.store.project_history import project_at
from patchq.stack.store.surprises import clashing_names, folds_names, is_lfs_pointer, warn_of_pointers
from patchq.stack.transaction.step import Step
from patchq.stack.transaction.transaction import Transaction, transaction
from patchq.stack.writeback.project_file import Contents, project_file
from patchq.treepath import show

# A patch's header for a new file, as `git log --patch` shows it when the patch is added.
_NEW_FILE = re.compile(rb"^\+--- /dev/null.*\n\+\+\+\+ [^/\n]*/([^\t\r\n]+)", re.MULTILINE)


@dataclass(frozen=True)
class Brought:
    tree: str
    written: list[str]
    removed: list[str]


def bring_into(project: Project, folder: Path, tree: str | None, reporter: Reporter) -> Brought:
    """Make the folder's files those of the tree, or with None those of the pin. Other files in it are left alone."""
    _check_folder(project, folder)
    with transaction(project, reporter) as change:
        project = change.project
        store = change.store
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

        earlier = [_files_of(store, upstream), *(checkout.files() for checkout in checkouts)]
        earlier += _earlier_series(change, folder, records, is_committed=bool(enclosing))
        if enclosing:
            repositories = [enclosing]
        else:
            repositories = [checkout.top for checkout in checkouts]
        strangers = {}
        if repositories or not last:  # git may have brought files since the record was made
            known = {path for files in (wanted, *earlier) for path in files}
            strangers = _other_files(folder, known, is_in_git=bool(repositories))
        seen = {}
        if last:
            seen = by_path(last.others)
        unseen = [path for path, object_id in strangers.items() if seen.get(path) != object_id]
        if enclosing:
            earlier += _as_first_committed(change, folder, unseen)
        comparison = FolderComparison(store, tree, folder, Conversions(folder, repositories), checkouts)
        changes = comparison.changes(wanted, earlier, last)
        _refuse_own_files(project, [folder / os.fsdecode(path) for path in changes])
        others = [path for path in unseen if path not in comparison.found]
        _refuse_files_of_old_patches(project, folder, others)

        on_disk = {path: blob for path, blob in (comparison.found | changes).items() if blob and path in wanted}
        written = _record_of(project, wanted, on_disk)
        if enclosing:
            staying = {path: object_id for path, object_id in strangers.items() if path not in comparison.found}
            written = replace(written, others=by_name(staying))
        contents: Contents = {}
        for path, blob in changes.items():
            if blob:
                contents[folder / os.fsdecode(path)] = project_file(blob.mode, blob.data)
            else:
                contents[folder / os.fsdecode(path)] = None
        if changes or written != last:
            contents |= records.change_to(written)
        heads = moves(project.root, checkouts)
        if contents or heads:
            into = os.path.relpath(folder, project.root)
            change.commit(Step("source --into", None, None, repositories=heads, into=into), contents)

        warn_of_pointers([path for path, blob in on_disk.items() if is_lfs_pointer(blob.data)], folder, reporter)
        if enclosing:
            _warn_of_ignored_files(folder, wanted, reporter)
        if others and (enclosing or not last):
            lines = listing(f"  {show(path)}" for path in others)
            reporter.warn(f"these other files stay in {folder}. Remove any that an earlier series left:\n{lines}")
    names = [os.fsdecode(path) for path, blob in changes.items() if blob]
    return Brought(tree, names, [os.fsdecode(path) for path, blob in changes.items() if not blob])


def _own_folders(project: Project) -> list[Path]:
    overlays = [project.path(overlay.folder) for overlay in project.config.upstream.overlays]
    return [project.worktree, project.patches, project.root / ".patchq", *overlays]


def _check_folder(project: Project, folder: Path) -> None:
    holds_any = project.root.is_relative_to(folder) or project.worktree.is_relative_to(folder)
    if holds_any or any(map(folder.is_relative_to, _own_folders(project))):
        raise UsageError(f"{folder} is, holds or lies in the project, its patches or the work tree")
    if ".git" in folder.parts:
        raise UsageError(f"{folder} is git's own")
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")
    _refuse_submodule_without_checkout(folder)


def _refuse_submodule_without_checkout(folder: Path) -> None:
    """Raise if the folder is or lies in such a submodule. git could not check it out once it has files."""
    top = top_folder(folder)
    for place in (place for place in (folder, *folder.parents) if top in place.parents):
        name = str(place.relative_to(top))
        if gitlink_at(top, name):
            command = shlex.join(["git", "-C", str(top), "submodule", "update", "--init", "--recursive", "--", name])
            if place.is_dir() and any(place.iterdir()):
                first = "Empty that folder, and run"
            else:
                first = "Run"
            raise WouldLoseWorkError(
                f"{place} is a submodule that is not checked out",
                hint=f"Nothing has changed. {first} `{command}`.\nThen run the command again.",
            )


def _refuse_own_files(project: Project, paths: list[Path]) -> None:
    """Raise if a path is one of the project's patches or overlays, which may lie inside the folder."""
    for own in _own_folders(project):
        for path in paths:
            if own in path.parents:
                hint = f"Nothing has changed. Move {own} out of the folder."
                raise UsageError(f"{path} would be replaced or removed, and it is the project's own", hint=hint)


def _refuse_clashes(folder: Path, wanted: Files) -> None:
    clashes = folds_names(folder) and clashing_names(list(wanted))
    if clashes:
        raise MachineError(
            f"the file system of {folder} takes these names for one, so it cannot hold the tree:",
            detail=listing(clashes),
            hint="Give a folder on a case-sensitive volume, or add a patch that removes or renames one of each.",
        )


def _repository_that_commits(folder: Path) -> Path | None:
    """Return the top of the repository in which the folder is a copy that git would commit."""
    top = top_folder(folder)
    if top == folder or not git_agrees(top, "rev-parse", "--git-dir") or is_ignored(folder, is_folder=True):
        return None
    return top


def _last_pin(project: Project, folder: Path, last: Written | None, wanted: Files) -> str:
    """Return the commit that this project last brought the folder to. Raise if it holds another project's tree."""
    if last is None:
        return ""
    if last.owner in ("", owner_of(project)):
        return last.commit
    if 2 * len(wanted.keys() & by_path(last.files).keys()) <= len(last.files):  # so upstream has not just moved
        hint = "Nothing has changed. Give another folder, or remove this one."
        raise UsageError(f"{folder} holds the tree of another project of patchq's", hint=hint)
    return ""


def _files_of(store: Store, tree: str) -> Files:
    entries = {path: store.leaf(tree, path) for path in store.differences("", tree)}
    return {path: entry[1] for path, entry in entries.items() if entry and entry[0] != SUBMODULE}


def _earlier_series(change: Transaction, folder: Path, records: WrittenRecords, *, is_committed: bool) -> list[Files]:
    """Return the files of each series that the folder may have been given."""
    last = records.last()
    if last:
        found = [by_path(last.files)]
    else:
        found = [by_path(record.files) for record in records.of_other_folders()]
    if change.record:
        found.append(_files_of(change.store, change.record.tree))
    elif not last:  # `--off` has not applied the series, which a script may have put there
        with suppress(PatchError, UsageError):
            found.append(_files_of(change.store, change.compute(read_series(change.project)).tree))
    if is_committed:
        found.append(_last_committed(change, folder))
    return found


def _record_of(project: Project, wanted: Files, on_disk: dict[bytes, Blob]) -> Written:
    ids = {path: blob_id(blob.data) for path, blob in on_disk.items()}
    converted = {path: object_id for path, object_id in ids.items() if object_id != wanted[path]}
    executable = sorted(os.fsdecode(path) for path, blob in on_disk.items() if blob.mode == EXECUTABLE)
    return Written(project.config.upstream.commit, by_name(wanted), by_name(converted), owner_of(project), executable)


def _last_committed(change: Transaction, folder: Path) -> Files:
    """Return the files that the series gave when the project last committed this folder."""
    root = change.project.root
    with suppress(GitError):
        commit = ask_git(root, "--literal-pathspecs", "log", "-1", "--format=%H", "--", str(folder)).decode().strip()
        if commit:
            return _series_at(change, commit)
    return {}


def _as_first_committed(change: Transaction, folder: Path, paths: list[bytes]) -> list[Files]:
    """Return these files as the series gave them, if it did, at each of the project's commits that added one."""
    commits = []
    names = b"".join(path + b"\n" for path in paths if b"\n" not in path)
    if names:
        options = ("--format=%H", "--diff-filter=A", "--no-renames", "--no-patch", "--stdin")
        with suppress(GitError):
            commits = ask_git(folder, "--literal-pathspecs", "log", *options, stdin=b"HEAD\n--\n" + names).split()
    found = []
    for commit in commits:
        with suppress(MachineError):  # a pin of long ago may be out of reach
            files = _series_at(change, commit.decode())
            found.append({path: files[path] for path in paths if path in files})
    return found


def _series_at(change: Transaction, commit: str) -> Files:
    """Return the files that pin and series gave at a commit of the project, or none if they did not apply."""
    with suppress(PatchError, UsageError), project_at(change.project.root, commit) as past:
        if past:
            return _files_of(change.store, apply_version(past.project, change.store, past.files, change.reporter).tree)
    return {}


def _warn_of_ignored_files(folder: Path, wanted: Files, reporter: Reporter) -> None:
    ignored = ask_paths(folder, "ls-files", "--others", "--ignored", "--exclude-standard")
    names = listing(f"  {name}" for name in ignored if os.fsencode(name) in wanted)
    if names:
        reporter.warn(f"git ignores these files in {folder}, so commit them with `git add --force`:\n{names}")


def _other_files(folder: Path, known: set[bytes], *, is_in_git: bool) -> Files:
    """Return the folder's files that are of no known tree, but for those that git ignores there."""
    if not folder.is_dir():
        return {}
    if is_in_git:
        listed = ask_paths(folder, "ls-files", "--cached", "--others", "--exclude-standard")
        paths = [os.fsencode(name) for name in listed]
    else:
        children = [os.fsencode(child.name) for child in folder.iterdir() if child.name not in (".git", NAME)]
        paths = [file for child in children for file in disk.obstacles(folder, child)]
    blobs = ((path, disk.read_file(folder, path)) for path in sorted(paths) if path not in known)
    return {path: blob_id(blob.data) for path, blob in blobs if blob}


def _refuse_files_of_old_patches(project: Project, folder: Path, others: list[bytes]) -> None:
    """Raise if a patch in the project's history made one of these files. No record says whether it is still that."""
    history = b""
    if others:
        with suppress(GitError):
            options = ("--patch", "--text", "--format=", "--no-color", "--no-ext-diff", "--no-textconv")
            history = ask_git(project.root, "--literal-pathspecs", "log", *options, "--", str(project.patches))
    made = set(_NEW_FILE.findall(history))
    left = [show(path) for path in others if path in made]
    if left:
        raise WouldLoseWorkError(
            f"{folder} has files that an earlier patch made, and no record shows that they are unchanged:",
            detail=listing(left),
            hint="Nothing has changed. Remove them, or move them aside. Then run the command again.",
        )
