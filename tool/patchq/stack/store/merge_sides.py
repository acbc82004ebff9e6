"""The base and the two sides of the conflict that the project's index holds.

The index has only the files in conflict, and a patch needs its own side's pin and earlier patches to apply. So the
commits are looked for that have those very files. Where there are none, as after `git apply --3way`, each side is made
of the index and HEAD.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from patchq.enclosing import ask_git, ask_paths
from patchq.files import content_of
from patchq.git import Git, GitError

BASE = 1
OURS = 2
THEIRS = 3
_MOST_CANDIDATES = 20

# Files by their paths from the repository's top, each as `MODE ID`.
Files = dict[str, str]


def read_stages(top: Path) -> dict[int, Files]:
    """Return the index's files at each stage. Stage 0 has those that are not in conflict."""
    stages: dict[int, Files] = {0: {}, BASE: {}, OURS: {}, THEIRS: {}}
    for row in ask_paths(top, "ls-files", "--stage"):
        about, _, path = row.partition("\t")
        entry, _, stage = about.rpartition(" ")
        stages[int(stage)][path] = entry
    return stages


def unmerged_paths(top: Path) -> set[Path]:
    return {top / row.partition("\t")[2] for row in ask_paths(top, "ls-files", "--unmerged")}


def find_sides(top: Path, stages: dict[int, Files]) -> tuple[str, str, str]:
    """Return a commit or a tree of the project for the base, for our side and for theirs."""
    head = _files_of(top, "HEAD")
    if _has_stage(head, stages, OURS):
        ours = "HEAD"
    else:
        ours = _tree_with(top, head, stages, OURS)
    merging = _ask(top, "rev-parse", "--verify", "--quiet", "MERGE_HEAD")
    for base, theirs in _candidates(top, stages):
        # After a criss-cross merge the index has a base that git made up, and any real one will do.
        has_base = theirs in merging or _has_stage(_files_of(top, base), stages, BASE)
        if has_base and _has_stage(_files_of(top, theirs), stages, THEIRS):
            return base, ours, theirs
    return _tree_with(top, head, stages, BASE), ours, _tree_with(top, stages[0], stages, THEIRS)


def _candidates(top: Path, stages: dict[int, Files]) -> Iterator[tuple[str, str]]:
    """Yield each base and commit that git may have merged, the likeliest first. Some may be left from long ago."""
    squash = content_of(_git_dir(top) / "SQUASH_MSG") or b""
    for name in ["MERGE_HEAD", *re.findall(r"^commit (\w+)$", os.fsdecode(squash), re.MULTILINE)[:1]]:
        for commit in _ask(top, "rev-parse", "--verify", "--quiet", name):
            for base in _ask(top, "merge-base", "HEAD", commit):
                yield base, commit
    for commit in _ask(top, "rev-parse", "--verify", "--quiet", "REVERT_HEAD"):
        for parent in _ask(top, "rev-parse", f"{commit}^@"):
            yield commit, parent
    for commit in _picked_commits(top, stages):
        for parent in _ask(top, "rev-parse", f"{commit}^@"):
            yield parent, commit


def _picked_commits(top: Path, stages: dict[int, Files]) -> Iterator[str]:
    for name in ("CHERRY_PICK_HEAD", "REBASE_HEAD"):
        yield from _ask(top, "rev-parse", "--verify", "--quiet", name)
    yield from _ask(top, "rev-list", f"--max-count={_MOST_CANDIDATES}", "--walk-reflogs", "refs/stash", "--")
    # `git cherry-pick --no-commit` leaves no name behind.
    paths = [f":(literal){path}" for path in stages[THEIRS]]
    yield from _ask(top, "rev-list", f"--max-count={_MOST_CANDIDATES}", "--all", "^HEAD", "--", *paths)


def _has_stage(files: Files, stages: dict[int, Files], stage: int) -> bool:
    """Whether these are the files of one side of each conflict. git may have followed one to another name."""
    entries = set(files.values())
    for path in stages[BASE].keys() | stages[OURS].keys() | stages[THEIRS].keys():
        entry = stages[stage].get(path)
        if entry is None:
            fits = path not in files
        elif sum(path in stages[other] for other in (BASE, OURS, THEIRS)) == 1:
            fits = path in files  # both sides have renamed it, and the index has its merged content
        else:
            fits = entry in entries
        if not fits:
            return False
    return True


def _files_of(top: Path, commit: str) -> Files:
    files = {}
    for row in ask_paths(top, "ls-tree", "-r", commit):
        about, _, path = row.partition("\t")
        mode, _, object_id = about.split()
        files[path] = f"{mode} {object_id}"
    return files


def _tree_with(top: Path, files: Files, stages: dict[int, Files], stage: int) -> str:
    """Return a tree of these files, with one side of each conflict. Only objects are added to the repository."""
    conflicted = stages[BASE].keys() | stages[OURS].keys() | stages[THEIRS].keys()
    renamed = set(stages[OURS].values())
    kept = {
        path: entry
        for path, entry in files.items()
        if path not in conflicted and (path in stages[0] or entry not in renamed)
    }
    rows = b"".join(os.fsencode(f"{entry}\t{path}\0") for path, entry in (kept | stages[stage]).items())
    git = Git(_git_dir(top), top)
    with tempfile.TemporaryDirectory() as folder:
        git.run("update-index", "-z", "--index-info", stdin=rows, index=Path(folder, "index"))
        return git.line("write-tree", "--missing-ok", index=Path(folder, "index"))


def _git_dir(top: Path) -> Path:
    return Path(os.fsdecode(ask_git(top, "rev-parse", "--absolute-git-dir").removesuffix(b"\n")))


def _ask(top: Path, *args: str) -> list[str]:
    """Return the commits that git prints, or none if it fails."""
    with suppress(GitError):
        return ask_git(top, *args).decode().split()
    return []
