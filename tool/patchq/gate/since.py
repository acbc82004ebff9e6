"""Which patches a change to the project affects."""

import os
import shutil
import tempfile
import tomllib
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from patchq.config import FILE_NAME, Config, Project, schema
from patchq.enclosing import ask_git, ask_paths, top_folder
from patchq.errors import PatchError, UsageError
from patchq.gate.lint import Linted
from patchq.git import GitError
from patchq.lab.inputs import Inputs, is_below
from patchq.lab.trees import find_mutants
from patchq.series.folder import PatchFile, read_folder, with_levels
from patchq.series.metadata import Metadata, read_metadata


@dataclass(frozen=True)
class Impact:
    affected: set[str]
    cause: str = ""  # why all are
    has_bystanders: bool = True  # the other patches' tests must still pass
    pin_changed: bool = False


def find_change(project: Project, linted: Linted, inputs: Inputs, revision: str) -> Impact:
    """Compare the files as they stand, committed or not, with the commit where HEAD left `revision`."""
    root, top, everything = project.root, top_folder(project.root), set(linted.metadata)
    base = fork_point(root, revision)
    difference = ("--name-only", "--no-renames", "--no-ext-diff", "--ignore-submodules=none", base, "--")
    untracked = ask_paths(top, "ls-files", "--others", "--exclude-standard")
    added = {top / name for name in untracked + ask_paths(top, "diff", "--diff-filter=A", *difference)}
    changed = sorted(added | {top / name for name in ask_paths(top, "diff", *difference)})

    try:
        old, new = _tables(_old(base, top, root / FILE_NAME) or b""), _tables((root / FILE_NAME).read_bytes())
        old_config = schema.load(Config, old)
        old_files = with_levels(_old_series(project, base, top, changed), old_config)
        old_metadata = read_metadata(old_files, old_config.patches)
    except (PatchError, UsageError, ValueError):
        return Impact(everything, f"the project cannot be read as it was at {revision}")
    if tables := sorted(_differing(_bearing_on_proofs(old), _bearing_on_proofs(new))):
        pin_changed = bool(_differing(old["upstream"], new["upstream"]) & {"commit", "tree"})
        return Impact(everything, f"[{tables[0]}] changed in {FILE_NAME}", pin_changed=pin_changed)

    paths = {os.path.relpath(file, root): file in added for file in changed}
    overlays = [project.path(overlay.folder) for overlay in project.config.upstream.overlays]
    if overlaid := next((file for file in changed if any(map(file.is_relative_to, overlays))), None):
        return Impact(everything, f"{os.path.relpath(overlaid, root)} changed, which is copied into the tree")
    if shared := _shared_change(project, linted, inputs, paths):
        return Impact(everything, f"{shared} changed, which any test may depend on")
    before = {(file.digest, _settings(patch)) for file, patch in zip(old_files, old_metadata, strict=True)}
    now = {file.file: (file.digest, _settings(linted.metadata[file.file])) for file in linted.files}
    if any(settings.depends for _, settings in before.symmetric_difference(now.values())):
        return Impact(everything, "a patch changed that says what it depends on")

    # By content, so that a new name or number alone affects nothing.
    affected = {file for file, identity in now.items() if identity not in before}
    affected |= _sharing_files(old_files, linted.files)
    affected |= {patch.file for patch in linted.metadata.values() if _is_own(inputs, patch, paths)}
    is_same_series = [file.digest for file in old_files] == [file.digest for file in linted.files]
    return Impact(
        _with_dependencies(linted, affected), has_bystanders=not is_same_series or any(map(inputs.is_test, paths))
    )


def _bearing_on_proofs(tables: dict[str, Any]) -> dict[str, Any]:
    """Return the tables that bear on every proof. Of [ci], that is the key which says which patchq runs them."""
    kept = {name: table for name, table in tables.items() if name not in ("patches", "check", "ci")}
    return kept | {"ci": tables.get("ci", {}).get("install")}


def _settings(patch: Metadata) -> Metadata:
    """Return what a patch's trailers and table say, without what its file's name gives."""
    return replace(patch, file="", subject="")


def _shared_change(project: Project, linted: Linted, inputs: Inputs, paths: dict[str, bool]) -> str:
    """Return a changed path that any test may depend on, or "". `paths` says of each whether it is new.

    One test may import another, so only a new test is its patch's own.
    """
    root = project.root
    mutants = [
        root / name for patch in linted.metadata.values() for p in patch.mutants for name in find_mutants(project, p)
    ]
    files = [
        *(root / path for path in inputs.at_start.files),
        *(project.patches / f.file for f in linted.files),
        *mutants,
    ]
    linked = {os.path.relpath(file.resolve(), root) for file in files if file.resolve() != Path(os.path.normpath(file))}
    is_run_alone = "{tests}" in project.config.test.command
    for path, is_new in paths.items():
        if is_new and inputs.is_derived(path):
            continue
        is_folder = (root / path).is_dir() and root / path != project.worktree  # a submodule, or a link
        is_test = inputs.is_test(path) and not (is_new and is_run_alone)
        if is_folder or is_test or path in linked or inputs.is_shared(path):
            return path
    return ""


def _is_own(inputs: Inputs, patch: Metadata, paths: Collection[str]) -> bool:
    """Whether any path is, or was, one of the patch's mutants or tests. A test's bare name may be in any test."""
    tests = inputs.tests_of(patch)
    mutants = [os.path.normpath(pattern) for pattern in patch.mutants]
    return any(
        any(path == pattern or fnmatch(path, pattern) for pattern in mutants)
        or (is_below(path, tests) if tests else bool(patch.tests) and inputs.is_test(path))
        for path in paths
    )


def _sharing_files(old: list[PatchFile], new: list[PatchFile]) -> set[str]:
    """Return the patches to any file whose patches have changed or moved, and those that share a file with them."""
    touched = {file.digest: file.possible_paths for file in (*old, *new)}
    histories: dict[bytes, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, files in enumerate((old, new)):
        for file in files:
            for path in touched[file.digest]:
                histories[path][side].append(file.digest)
    pending = [path for path, (before, after) in histories.items() if before != after]
    reached, digests = set(pending), set()
    while pending:
        for digest in histories[pending.pop()][1]:
            digests.add(digest)
            pending += touched[digest] - reached
            reached |= touched[digest]
    return {file.file for file in new if file.digest in digests}


def _with_dependencies(linted: Linted, affected: set[str]) -> set[str]:
    """Add the patches that these depend on, as that decides what is left out with those."""
    pending = list(affected)
    while pending:
        more = linted.depends(pending.pop()) - affected
        affected, pending = affected | more, [*pending, *more]
    return affected


def fork_point(root: Path, revision: str) -> str:
    try:
        commit = ask_git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
    except GitError as error:
        hint = "Name a commit of the project's own repository. In a shallow clone, fetch it first."
        raise UsageError(f"--since: git finds no commit `{revision}`", detail=error.detail, hint=hint) from None
    try:
        return ask_git(root, "merge-base", commit, "HEAD").decode().strip()
    except GitError:  # a shallow clone may not reach it; comparing with the commit itself can only select more
        return commit


def _old(base: str, top: Path, file: Path) -> bytes | None:
    """Return a file of an older commit as a checkout would write it, so that converted line ends are no change."""
    try:
        return ask_git(top, "cat-file", "--filters", f"{base}:{file.relative_to(top)}")
    except GitError:
        return None


def _old_series(project: Project, base: str, top: Path, changed: list[Path]) -> list[PatchFile]:
    if not project.patches.is_relative_to(top) or top_folder(project.patches) != top:
        raise ValueError("the patch folder has a history of its own, or none")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(shutil.copytree(project.patches, Path(name) / "patches", copy_function=os.symlink))
        for file in (file for file in changed if file.is_relative_to(project.patches)):
            copy = folder / file.relative_to(project.patches)
            copy.unlink(missing_ok=True)
            if (data := _old(base, top, file)) is not None:
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(data)
        return read_folder(folder)


def _tables(data: bytes) -> dict[str, Any]:
    tables = tomllib.loads(data.decode("utf-8-sig"))
    schema.load(Config, tables)  # only to refuse what is not a configuration
    return tables


def _differing(old: dict[str, Any], new: dict[str, Any]) -> set[str]:
    return {key for key in old.keys() | new.keys() if old.get(key) != new.get(key)}
