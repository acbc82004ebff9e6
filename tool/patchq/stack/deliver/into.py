"""Bring a folder of the project's own build to the pin plus the series, or back to the pin."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from patchq.config import Project
from patchq.enclosing import ask_git, gitlink_at, top_folder
from patchq.errors import MachineError, PatchError, UsageError, WouldLoseWorkError, listing
from patchq.git import GitError
from patchq.json_state import read_state, write_state
from patchq.readings import note_input
from patchq.reporter import Reporter
from patchq.series.model import SUBMODULE, Blob, blob_id
from patchq.stack.replay.versions import apply_version
from patchq.stack.store import disk
from patchq.stack.store.base_tree import import_upstream
from patchq.stack.store.objects import Store
from patchq.stack.store.project_history import project_at
from patchq.stack.transaction.history import previous_pin
from patchq.stack.transaction.repositories import fetch_into, head_of
from patchq.stack.transaction.step import Step
from patchq.stack.transaction.transaction import Transaction, transaction
from patchq.stack.writeback.overlay_edits import project_file
from patchq.stack.writeback.project_file import Contents
from patchq.treepath import parents, show
from patchq.upstream.remote import locate

Files = dict[bytes, str]  # each file's id, by its path


@dataclass(frozen=True)
class Brought:
    tree: str
    written: list[str]
    removed: list[str]


@dataclass(frozen=True)
class _LastWritten:
    """What the folder was last given. It holds files and not a tree's id, as the work tree may be made anew."""

    commit: str
    files: dict[str, str]


def bring_into(project: Project, folder: Path, tree: str | None, reporter: Reporter) -> Brought:
    """Make the folder's files those of the tree, or with None those of the pin. Other files in it are left alone."""
    _check_folder(project, folder)
    with transaction(project, reporter) as change:
        store, pin = change.store, change.project.config.upstream.commit
        upstream = import_upstream(change.project, store, reporter)
        tree = tree or upstream
        state = project.scratch() / "into" / f"{hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]}.json"
        last, wanted = read_state(state, _LastWritten), _files_of(store, tree)
        head = head_of(folder).commit
        if head and pin and head != pin:
            _refuse_own_commits(change, folder, head, last)

        # These versions of a file may be overwritten, or removed if the tree no longer has it.
        known = [_files_of(store, upstream)]
        if last:
            known.append({os.fsencode(path): object_id for path, object_id in last.files.items()})
        if change.record:
            known.append(_files_of(store, change.record.tree))
        known += [_checked_out(folder)] if head and pin else _last_committed(change, folder)
        contents = _plan(store, folder, tree, wanted, known)

        if head and pin and head != pin:
            _fetch(change.project, folder, pin)
        if contents:
            change.commit(Step("source --into", None, None), contents)
            _remove_emptied_folders(folder, contents)
        if head and pin and head != pin:
            ask_git(folder, "update-ref", "--no-deref", "-m", "patchq source --into", "HEAD", pin)
            ask_git(folder, "reset", "--quiet")
        state.parent.mkdir(exist_ok=True)
        write_state(state, _LastWritten(pin, {os.fsdecode(path): object_id for path, object_id in wanted.items()}))
    names = {path: str(path.relative_to(folder)) for path in contents}
    return Brought(tree, *([names[p] for p, file in contents.items() if bool(file) == kept] for kept in (True, False)))


def _check_folder(project: Project, folder: Path) -> None:
    overlays = [project.path(overlay.folder) for overlay in project.config.upstream.overlays]
    own = [project.worktree, project.patches, project.root / ".patchq", project.root / ".git", *overlays]
    is_shared = any(folder.is_relative_to(path) or (path == own[0] and path.is_relative_to(folder)) for path in own)
    if is_shared or project.root.is_relative_to(folder):
        raise UsageError(f"{folder} is, holds or lies in the project, its patches or the work tree")
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")


def _files_of(store: Store, tree: str) -> Files:
    entries = {path: store.leaf(tree, path) for path in store.differences("", tree)}
    return {path: entry[1] for path, entry in entries.items() if entry and entry[0] != SUBMODULE}


def _checked_out(folder: Path) -> Files:
    lines = (line.split(b"\t", 1) for line in ask_git(folder, "ls-tree", "-r", "-z", "HEAD").split(b"\0")[:-1])
    return {path: about.split()[2].decode() for about, path in lines if b" blob " in about}


def _last_committed(change: Transaction, folder: Path) -> list[Files]:
    """Return the files that the series gave when the project last committed this folder."""
    root = change.project.root
    with suppress(GitError, PatchError, UsageError):
        if folder.is_relative_to(top_folder(root)):
            commit = (
                ask_git(root, "--literal-pathspecs", "log", "-1", "--format=%H", "--", str(folder)).decode().strip()
            )
            with project_at(root, commit or "HEAD") as past:
                if commit and past:
                    series = apply_version(past.project, change.store, past.files, change.reporter)
                    return [_files_of(change.store, series.tree)]
    return []


def _refuse_own_commits(change: Transaction, folder: Path, head: str, last: _LastWritten | None) -> None:
    """Raise unless the checkout is at a commit of upstream's, which may be left."""
    root, earlier = change.project.root, previous_pin(change.project)
    pins = {last and last.commit, earlier and earlier.commit, gitlink_at(root, os.path.relpath(folder, root))}
    if head not in pins and not ask_git(folder, "for-each-ref", "--contains", head, "refs/remotes", "refs/tags"):
        raise WouldLoseWorkError(
            f"{folder} is at commit {head[:12]}, which is neither a pin nor known to be upstream's",
            hint="Make patches of its own commits, or check out the pin there. Then run the command again.",
        )


def _fetch(project: Project, folder: Path, commit: str) -> None:
    try:
        fetch_into(folder, locate(project.root, project.config.upstream.git), commit)
    except GitError as error:
        raise MachineError(f"cannot fetch the pin into {folder}", detail=error.detail) from None


def _ids(blob: Blob) -> Iterator[str]:
    """Yield the ids that a file on disk may have in git, whose checkout can turn LF into CRLF."""
    yield blob_id(blob.data)
    if b"\r\n" in blob.data:
        yield blob_id(blob.data.replace(b"\r\n", b"\n"))


def _plan(store: Store, folder: Path, tree: str, wanted: Files, known: list[Files]) -> Contents:
    contents: Contents = {}
    edited, in_the_way = [], []
    for path in sorted(set(wanted).union(*known)):
        blob, entry = disk.read_file(folder, path), store.leaf(tree, path) if path in wanted else None
        ids = set(_ids(blob)) if blob else set()
        if blob and entry and entry[1] in ids and blob.mode == entry[0]:
            continue
        if blob and not ids & {files.get(path) for files in (wanted, *known)}:
            edited.append(path)
        elif entry and not blob and disk.obstacles(folder, path):
            in_the_way += disk.obstacles(folder, path)
        elif entry or blob:
            note_input(blob.data if blob else b"")
            contents[folder / os.fsdecode(path)] = project_file(entry[0], store.data(entry[1])) if entry else None
    if edited or in_the_way:
        raise WouldLoseWorkError(
            f"{folder} has files that are edited, or in the way of a file of the series:",
            detail=listing(map(show, dict.fromkeys(edited + in_the_way))),
            hint="Nothing has changed. Make those edits in the work tree and run `patchq export`, or remove the files.",
        )
    return contents


def _remove_emptied_folders(folder: Path, contents: Contents) -> None:
    for path in (path for path, file in contents.items() if file is None):
        for parent in reversed(parents(os.fsencode(path.relative_to(folder)))):
            with suppress(OSError):
                (folder / os.fsdecode(parent)).rmdir()
