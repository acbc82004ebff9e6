"""Start a project: a new queue, a patch folder as it is, or a fork's branch."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from patchq.config import FILE_NAME, Config, Project, check_folders, find_project
from patchq.config.pin import OtherPlace, Queue
from patchq.config.presets import fitting_preset
from patchq.config.rewrite import Settings
from patchq.enclosing import gitlink_at
from patchq.errors import UsageError, WouldLoseWorkError, listing
from patchq.readings import read_input
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile, holds_patches, read_folder, read_series
from patchq.series.quilt import SERIES
from patchq.series.unlisted import find_unlisted
from patchq.stack.adopt.find_places import folders_with_patches, places_with_pin, repository_name
from patchq.stack.adopt.fork import read_fork
from patchq.stack.transaction.journal import journal_in
from patchq.stack.transaction.step import Step
from patchq.stack.transaction.transaction import transaction
from patchq.stack.worktree.worktree import WorkTree
from patchq.stack.writeback.project_file import Contents, with_data
from patchq.upstream.cache import cached_trees
from patchq.upstream.remote import locate
from patchq.upstream.resolve import Wanted, resolve_pin


@dataclass(frozen=True)
class Started:
    project: Project
    files: list[PatchFile]
    written: list[Path]
    places: list[OtherPlace]  # that were found to hold the pin too


def init(
    root: Path, wanted: Wanted, queue: Queue, fork: str, branch: str, reporter: Reporter, *, also_in: bool, preset: str
) -> Started:
    """Start a project, choosing the folders that `queue` leaves empty."""
    is_cut_off = journal_in(root).exists()  # so its files may be those of an earlier run, which is finished below
    if not is_cut_off:
        _refuse_project(root)
    if queue.patches:
        patches = queue.patches
    elif fork:
        patches = Queue().patches
    else:
        patches = _find_patches(root)
    queue = Queue(_from_root(root, patches), _from_root(root, queue.worktree or _free_folder(root, wanted, patches)))
    folder = root / queue.patches
    listing_file: dict[Path, bytes] = {}
    if fork:
        if holds_patches(folder) and not is_cut_off:
            raise WouldLoseWorkError(f"{folder} has patches already", hint="Give another folder with `--patches`.")
        location = locate(root, wanted.git or fork)
        base, files = read_fork(locate(root, fork), branch or "HEAD", location, wanted.revision or "HEAD", reporter)
        wanted = replace(wanted, git=wanted.git or fork, revision=base)
    else:
        files = []
        if folder.is_dir():
            files = read_folder(folder)
            listing_file = _listing_others(folder, files)
        if (files or listing_file) and not (wanted.revision or wanted.archive):
            raise UsageError(f"{folder} has patches", hint="Say which upstream commit they apply to, with `--rev`.")
    upstream = resolve_pin(root, wanted, reporter)
    places = places_with_pin(root, upstream, folder)
    project = Project(root, Config(replace(upstream, also_in=places if also_in else []), queue, preset=preset))
    check_folders(project)

    with transaction(project, reporter, as_given=True) as change:
        if change.finished == "init":
            project = find_project(root)
            return Started(project, read_series(project), [root / FILE_NAME], places)
        _refuse_project(root)
        texts = {folder / file.file: file.data for file in files if fork} | listing_file
        if not files and not any(folder.glob("*")):
            texts[folder / ".gitkeep"] = b""
        texts |= _ignoring(project)
        texts[root / FILE_NAME] = Settings.new(project.config.upstream, queue, preset).data
        contents: Contents = {}
        for path, data in texts.items():
            contents |= with_data(path, data)
        change.commit(Step("init", None, None, is_undoable=False), contents)
    # Only a project that is read from its file has the preset's settings.
    return Started(find_project(root), read_folder(folder), list(texts), places)


def preset_for(project: Project, reporter: Reporter) -> str:
    """Return the preset that fits the upstream which `init` has just fetched, or ""."""
    cache = cached_trees(reporter)
    return fitting_preset(lambda path: bool(cache.run("ls-tree", project.config.upstream.tree, "--", path)))


def _refuse_project(root: Path) -> None:
    if (root / FILE_NAME).exists():
        raise UsageError(f"{root / FILE_NAME} exists already", hint="`patchq rebase` moves its pin.")


def _from_root(root: Path, path: str) -> str:
    if (root / path).is_relative_to(root):
        return os.path.relpath(root / path, root)
    return path


def _find_patches(root: Path) -> str:
    """Return the one folder with patches. Where there are several, one that is called `patches` goes first."""
    if holds_patches(root / Queue().patches):
        return Queue().patches
    found = folders_with_patches(root)
    found = [folder for folder in found if Path(folder).name == Queue().patches] or found
    if len(found) > 1:
        raise UsageError("several folders have patches:", detail=listing(found), hint="Choose one with `--patches`.")
    if found:
        return found[0]
    return Queue().patches


def _listing_others(folder: Path, files: list[PatchFile]) -> dict[Path, bytes]:
    """Return a `series` file for a folder that has only patches with names such as patch-foo, which need one."""
    names = [note.file for note in find_unlisted(folder, files) if not note.file.endswith((".xz", ".bz2", ".zst"))]
    if files or not names or (folder / SERIES).exists():
        return {}
    names.sort(key=lambda name: PatchFile(name, b"").sort_key)
    return {folder / SERIES: os.fsencode("".join(f"{name}\n" for name in names))}


def _free_folder(root: Path, wanted: Wanted, patches: str) -> str:
    """Choose the work tree's folder. It is named after upstream, unless the patches or an old checkout are there."""
    name = repository_name(wanted.git or wanted.subdir)
    if name:
        usual = f"third_party/{name}"
    else:
        usual = Queue().worktree
    is_submodule = bool(gitlink_at(root, usual))  # whose folder may still be empty
    is_free = (
        WorkTree(root / usual).is_vacant() and not is_submodule and not (root / patches).is_relative_to(root / usual)
    )
    if is_free:
        return usual
    return f"{usual}-patched"


def _ignoring(project: Project) -> dict[Path, bytes]:
    """Return the change to .gitignore that adds the work tree."""
    if not project.worktree.is_relative_to(project.root):
        return {}
    path = project.root / ".gitignore"
    old = b""
    if path.exists():
        old = read_input(path)
    pattern = re.sub(rb"([][*?\\])", rb"\\\1", os.fsencode(project.worktree.relative_to(project.root)))
    if pattern in (line.strip().strip(b"/") for line in old.splitlines()):
        return {}
    end = b"\r\n" if b"\r\n" in old else b"\n"
    if old and not old.endswith(b"\n"):
        old += end
    return {path: old + b"/" + pattern + b"/" + end}
