"""Which patches a change to the project affects."""

import os
import shlex
import tomllib
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from patchq.config import FILE_NAME, Project
from patchq.enclosing import ask_git, ask_paths, top_folder
from patchq.errors import PatchError, UsageError
from patchq.gate.lint import Linted
from patchq.git import GitError
from patchq.lab.inputs import Inputs, is_below, matcher
from patchq.lab.output import is_test_material
from patchq.lab.trees import find_mutants
from patchq.series.folder import PatchFile
from patchq.series.metadata import Metadata, read_metadata
from patchq.stack.store.project_history import commit_of, project_at


@dataclass(frozen=True)
class Impact:
    affected: set[str]
    cause: str = ""  # why all are
    has_bystanders: bool = True  # the other patches' tests must still pass
    pin_changed: bool = False


def fork_point(root: Path, revision: str) -> str:
    commit = commit_of(root, revision)
    try:
        return ask_git(root, "merge-base", commit, "HEAD").decode().strip()
    except GitError:  # a shallow clone may not reach it; comparing with the commit itself can only select more
        return commit


def find_change(project: Project, linted: Linted, inputs: Inputs, revision: str) -> Impact:
    """Compare the files as they stand, committed or not, with the commit where HEAD left `revision`."""
    root = project.root
    everything = set(linted.metadata)
    base = fork_point(root, revision)
    try:
        with project_at(root, base) as past:
            if past is None:
                return Impact(everything, f"there was no {FILE_NAME} at {revision}")
            old_metadata = read_metadata(past.files, past.config.patches)
    except (PatchError, UsageError):
        return Impact(everything, f"the project cannot be read as it was at {revision}")

    old = tomllib.loads(past.settings.decode("utf-8-sig"))
    new = tomllib.loads((root / FILE_NAME).read_text(encoding="utf-8-sig"))
    tables = sorted(_differing(_bearing_on_proofs(old), _bearing_on_proofs(new)))
    if tables:
        pin_changed = bool(_differing(old["upstream"], new["upstream"]) & {"commit", "tree"})
        return Impact(everything, f"`{tables[0]}` changed in {FILE_NAME}", pin_changed=pin_changed)

    paths = _changed_paths(root, base)
    overlays = [os.path.relpath(project.path(overlay.folder), root) for overlay in project.config.upstream.overlays]
    overlaid = next((path for path in paths if is_below(path, overlays)), None)
    if overlaid:
        return Impact(everything, f"{overlaid} changed, which is copied into the tree")
    shared = _shared_change(project, linted, inputs, paths, past.files, old_metadata)
    if shared:
        return Impact(everything, f"{shared} changed, which any test may depend on")
    before = {(file.digest, _settings(patch)) for file, patch in zip(past.files, old_metadata, strict=True)}
    now = {file.file: (file.digest, _settings(linted.metadata[file.file])) for file in linted.files}
    if any(settings.depends for _, settings in before.symmetric_difference(now.values())):
        return Impact(everything, "a patch changed that says what it depends on")

    histories = _histories(past.files, linted.files)
    in_tree = {os.fsdecode(path) for path, (earlier, later) in histories.items() if earlier != later}
    is_kept = matcher(project.config.test.keep)
    test = next((path for path in sorted(in_tree) if is_kept(path) or is_test_material(path)), None)
    if test:
        return Impact(everything, f"the series' changes to {test} are not the same, and any test may depend on it")

    # By content, so that a new name or number alone affects nothing.
    affected = {file for file, identity in now.items() if identity not in before}
    affected |= _sharing_files(histories, linted.files)
    for patch in linted.metadata.values():
        if _is_own(inputs, patch, paths) or _may_have_tests_among(project, inputs, patch, in_tree):
            affected.add(patch.file)
    is_same_series = [file.digest for file in past.files] == [file.digest for file in linted.files]
    has_bystanders = not is_same_series or any(map(inputs.is_test, paths))
    return Impact(_with_dependencies(linted, affected), has_bystanders=has_bystanders)


def _changed_paths(root: Path, base: str) -> dict[str, bool]:
    """Return each path that differs from a commit, from the project's root, with whether it is new."""
    top = top_folder(root)
    difference = ("--name-only", "--no-renames", "--no-ext-diff", "--ignore-submodules=none", base, "--")
    added = {*ask_paths(top, "ls-files", "--others", "--exclude-standard")}
    added.update(ask_paths(top, "diff", "--diff-filter=A", *difference))
    changed = added.union(ask_paths(top, "diff", *difference))
    return {os.path.relpath(top / name, root): name in added for name in sorted(changed)}


def _bearing_on_proofs(tables: dict[str, Any]) -> dict[str, Any]:
    """Return the tables that bear on every proof. Of [ci], that is the key which says which patchq runs them."""
    kept = {name: table for name, table in tables.items() if name not in ("patches", "check", "bump", "ci")}
    return kept | {"ci": tables.get("ci", {}).get("install")}


def _differing(old: dict[str, Any], new: dict[str, Any]) -> set[str]:
    return {key for key in old.keys() | new.keys() if old.get(key) != new.get(key)}


def _settings(patch: Metadata) -> Metadata:
    """Return what a patch's trailers and table say, without what its file's name gives."""
    return replace(patch, file="", subject="")


def _shared_change(
    project: Project,
    linted: Linted,
    inputs: Inputs,
    paths: dict[str, bool],
    old_files: list[PatchFile],
    old_metadata: list[Metadata],
) -> str:
    """Return a changed path that any test may depend on, or "". `paths` says of each whether it is new.

    One test may import another, so only a new test is its patch's own.
    """
    root = project.root
    patterns = [pattern for patch in linted.metadata.values() for pattern in patch.mutants]
    mutants = [root / name for pattern in patterns for name in find_mutants(project, pattern)]
    files = [*(root / path for path in inputs.at_start.files), *(project.patches / f.file for f in linted.files)]
    linked = {os.path.relpath(f.resolve(), root) for f in files + mutants if f.resolve() != Path(os.path.normpath(f))}
    old_patches = {os.path.relpath(project.patches / file.file, root) for file in old_files}
    is_run_alone = "{tests}" in project.config.test.command
    for path, is_new in paths.items():
        if path in linked:
            return path
        is_mutant = any(_is_mutant_of(patch, path) for patch in (*linted.metadata.values(), *old_metadata))
        if path == FILE_NAME or path in old_patches or is_mutant or (is_new and inputs.is_derived(path)):
            continue
        is_folder = (root / path).is_dir() and root / path != project.worktree  # a submodule, or a link
        is_test = inputs.is_test(path) and not (is_new and is_run_alone)
        if is_folder or is_test or inputs.is_shared(path):
            return path
    return ""


def _is_mutant_of(patch: Metadata, path: str) -> bool:
    patterns = map(os.path.normpath, patch.mutants)
    return any(path == pattern or fnmatch(path, pattern) for pattern in patterns)


def _is_own(inputs: Inputs, patch: Metadata, paths: Collection[str]) -> bool:
    """Whether any path is, or was, one of the patch's mutants or tests. A test's bare name may be in any test."""
    tests = inputs.tests_of(patch)
    if any(_is_mutant_of(patch, path) or is_below(path, tests) for path in paths):
        return True
    return bool(patch.tests) and not tests and any(map(inputs.is_test, paths))


def _may_have_tests_among(project: Project, inputs: Inputs, patch: Metadata, changed: set[str]) -> bool:
    """Whether a patch's tests may be among these paths of the tree.

    A test that is no file of the project is in the tree. Unless `test.keep` says where, that may be any file.
    """
    settings = project.config.test
    words = [word for command in (settings.prepare, settings.command) for word in shlex.split(command)]
    if not changed:
        return False
    for test in patch.tests:
        name = test.partition("::")[0]
        named = [word.replace("{tests}", name).partition("{source}/")[2] for word in words] + [name]
        if any(is_below(path, [os.path.normpath(own) for own in named if own]) for path in changed):
            return True
        if not settings.keep and not inputs.tests_of(replace(patch, tests=(test,))):
            return True
    return False


def _histories(old: list[PatchFile], new: list[PatchFile]) -> dict[bytes, tuple[list[str], list[str]]]:
    """Return for each path of the tree the digests of the patches that touched it, and of those that touch it now."""
    histories: dict[bytes, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, files in enumerate((old, new)):
        for file in files:
            for path in file.possible_paths:
                histories[path][side].append(file.digest)
    return histories


def _sharing_files(histories: dict[bytes, tuple[list[str], list[str]]], files: list[PatchFile]) -> set[str]:
    """Return the patches to any file whose patches have changed or moved, and those that share a file with them."""
    touched = {file.digest: file.possible_paths for file in files}
    pending = [path for path, (before, after) in histories.items() if before != after]
    reached = set(pending)
    digests = set()
    while pending:
        for digest in histories[pending.pop()][1]:
            digests.add(digest)
            pending += touched[digest] - reached
            reached |= touched[digest]
    return {file.file for file in files if file.digest in digests}


def _with_dependencies(linted: Linted, affected: set[str]) -> set[str]:
    """Add the patches that these depend on, as that decides what is left out with those."""
    found = set(affected)
    pending = list(affected)
    while pending:
        more = linted.depends(pending.pop()) - found
        found |= more
        pending += more
    return found
