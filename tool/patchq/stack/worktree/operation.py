"""What an unfinished git operation holds in its own files, and so in no ref: ending the operation would lose it."""

import os
import re

from patchq.files import content_of
from patchq.stack.store.objects import Store
from patchq.stack.worktree.worktree import WorkTree

_AUTOSTASHES = ("rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH")
_HEADS = ("rebase-merge/orig-head", "rebase-apply/orig-head", "MERGE_HEAD", "CHERRY_PICK_HEAD")


def held_commits(worktree: WorkTree, store: Store) -> list[str]:
    """Return the commits that are being rebased, merged or picked."""
    return _commits_in(worktree, store, _HEADS)


def held_stashes(worktree: WorkTree, store: Store) -> list[str]:
    """Return the commits in which `--autostash` has put the user's edits."""
    return _commits_in(worktree, store, _AUTOSTASHES)


def held_texts(worktree: WorkTree) -> dict[bytes, bytes]:
    """Return the mails that `git am` was given and a merge's message, by their files' names."""
    git_dir = worktree.git_dir
    files = []
    if (git_dir / "rebase-apply/applying").exists():
        files = list(git_dir.glob("rebase-apply/[0-9]*"))
    if (git_dir / "MERGE_HEAD").exists():
        files += git_dir.glob("MERGE_MSG")
    return {os.fsencode(file.name): file.read_bytes() for file in files}


def _commits_in(worktree: WorkTree, store: Store, names: tuple[str, ...]) -> list[str]:
    texts = (content_of(worktree.git_dir / name) or b"" for name in names)
    ids = (id_.decode() for text in texts for id_ in re.findall(rb"\b[0-9a-f]{40}\b", text))
    return [id_ for id_ in ids if store.has(id_)]
