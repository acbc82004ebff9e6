"""Keep the work that is about to be overwritten, and say how to get it back."""

import itertools
import os
import shlex
import time
from dataclasses import dataclass
from pathlib import Path

from patchq.config import Project
from patchq.errors import WouldLoseWorkError
from patchq.series.model import REGULAR, Author, Blob
from patchq.stack.store import disk
from patchq.stack.store.objects import Store
from patchq.stack.transaction.rewrites import write_file
from patchq.stack.worktree.losses import Losses
from patchq.stack.worktree.operation import held_stashes, held_texts
from patchq.stack.worktree.worktree import APPLIED, SAVED, Survey, WorkTree
from patchq.stack.writeback.project_file import ProjectFile
from patchq.treepath import is_git_metadata, show


@dataclass(frozen=True)
class Saved:
    where: str  # a ref of the work tree's repository, or a folder
    restore: str  # a shell command


def save_work(worktree: WorkTree, survey: Survey, store: Store, losses: Losses) -> tuple[list[Saved], str]:
    """Commit the staged and then the unstaged changes on top of HEAD, under a ref that no apply moves.

    Also gives the commit that has the files as they stand.
    """
    nested = next((path for path in losses.in_the_way if is_git_metadata(path)), None)
    if nested:
        raise WouldLoseWorkError(
            f"another git repository is in the way, and a commit cannot hold it: {show(nested)}",
            hint="Move it out of the work tree, then run `patchq apply --force`.",
        )
    blobs = {path: disk.read_file(worktree.root, path) for path in (*losses.staged, *losses.edited, *losses.in_the_way)}
    on_disk = {path: store.add_blob(blob) if blob else None for path, blob in blobs.items()}
    tip = survey.head
    tree = store.tree_of(survey.head)
    for message, changes in (("Staged changes", losses.staged), ("Edits", on_disk)):
        if not changes:
            continue
        edited = store.edit(tree, changes)
        if edited != tree:
            tree = edited
            tip = store.commit(tree, tip, f"{message} saved by patchq\n", Author(time=int(time.time())))

    saved = []
    if losses.operation:
        saved = _save_operation(worktree, store)
    applied = store.ref(APPLIED)
    commits = list(losses.commits)
    if tip != survey.head:  # and so it stands for HEAD
        commits = [tip, *(commit for commit in commits if commit != survey.head)]
    for commit in dict.fromkeys(commits):
        ref = keep_commit(store, commit)
        if applied and store.repository.merge_base(applied, commit) is None:  # it is on another upstream
            restore = ["restore", f"--source={ref}", "."]
        else:
            restore = ["cherry-pick", "--no-commit", f"{applied[:12]}..{ref}" if applied else ref]
        saved.append(Saved(ref, worktree.git_command(*restore)))
    return saved, tip


def keep_commit(store: Store, commit: str) -> str:
    """Put a commit under a ref that no command moves, unless one has it already, and return the ref."""
    refs = (f"{SAVED}/{number}" for number in itertools.count(1))
    ref = next(ref for ref in refs if store.ref(ref) in ("", commit))
    store.repository.references.create(ref, commit, force=True)
    return ref


def _save_operation(worktree: WorkTree, store: Store) -> list[Saved]:
    saved = []
    for stash in held_stashes(worktree, store):
        ref = keep_commit(store, stash)
        saved.append(Saved(ref, worktree.git_command("stash", "apply", ref)))
    texts = held_texts(worktree)
    if texts:
        tree = store.edit("", {name: store.add_blob(Blob(REGULAR, data)) for name, data in texts.items()})
        ref = keep_commit(store, store.commit(tree, "", "The texts of an unfinished git operation\n"))
        saved.append(Saved(ref, worktree.git_command("show", ref)))
    return saved


def save_files(project: Project, files: dict[Path, ProjectFile]) -> list[Saved]:
    """Copy files from outside the work tree into a new folder, which no command removes."""
    folders = (project.scratch() / "saved" / str(number) for number in itertools.count(1))
    folder = next(folder for folder in folders if not folder.exists())
    common = os.path.commonpath([project.root, *files])
    saved = []
    for path, file in files.items():
        copy = folder / path.relative_to(common)
        write_file(copy, file)
        saved.append(Saved(str(copy), shlex.join(["cp", "-P", str(copy), str(path)])))
    return saved


def move_aside(worktree: WorkTree) -> Saved:
    """Rename a folder that patchq did not make, or can no longer read."""
    root = worktree.root
    names = (root.with_name(f"{root.name}.saved-{number}") for number in itertools.count(1))
    aside = next(path for path in names if not path.exists())
    root.rename(aside)
    return Saved(str(aside), shlex.join(["git", "diff", "--no-index", str(root), str(aside)]))
