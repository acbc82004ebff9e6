"""Run `[bump] resolver` on a conflict, and put back whatever it changes in the project."""

import json
import os
import tempfile
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

from patchq.build.options import Options
from patchq.build.pipeline import write_info
from patchq.build.workspace import Workspace, area_source, open_workspace
from patchq.bump.model import Attempt, Means
from patchq.bump.watch import Watch
from patchq.config import Project
from patchq.files import write_whole
from patchq.git import Git
from patchq.listing import remove
from patchq.process import describe_status, run_logged
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile
from patchq.stack.deliver.source import PatchedSource
from patchq.stack.replay.model import Pick, Replay
from patchq.stack.store.merge import Merged, is_text
from patchq.stack.store.objects import Store
from patchq.stack.transaction.checkout import stage_conflicts
from patchq.stack.worktree.worktree import BRANCH, make_git_dir
from patchq.upstream.transfer import copy_tree


def run_resolver(
    project: Project,
    files: list[PatchFile],
    store: Store,
    replay: Replay,
    options: Options,
    outputs: Iterable[Path],
    reporter: Reporter,
) -> Attempt:
    """Return what the resolver makes of the conflict at which the replay has stopped."""
    pick = replay.stopped_at
    assert pick
    options = replace(options, area="resolver")
    source = PatchedSource(area_source(project, options), replay.upstream, pick.marked, False, files)
    log = project.scratch() / "resolver" / f"{replay.upstream.commit[:12]}-{pick.old[:12]}.log"
    with open_workspace(project.at(replay.upstream), files, options, reporter, source) as workspace:
        for folder in (source.path, workspace.build_dir):
            remove(folder)
            folder.mkdir(parents=True)
        git = _new_repository(source.path, store)
        git.run("read-tree", "--reset", "-u", pick.marked)
        git.run("update-ref", BRANCH, replay.head)
        stage_conflicts(git, replay.stages)
        workspace.environment.require([*project.config.build.requires, *project.config.test.requires])
        write_info(workspace)
        write_whole(log, b"")
        reporter.step(f"Running the resolver on {pick.file} (log: {log})")

        watch = Watch(project, files, outputs, copies=True)
        try:
            objection = _run(workspace, store, replay, pick, log)
        finally:
            touched = watch.put_back(reporter)
        if touched:
            objection = f"it touches {touched[0]} in the project"
        tree = _read_tree(source.path, store, pick.marked)
    return Attempt(pick, Means.RESOLVER, store.tree_of(replay.head), tree, objection, log)


def _run(workspace: Workspace, store: Store, replay: Replay, pick: Pick, log: Path) -> str:
    """Run the command, and return how it has failed, or ""."""
    project = workspace.project
    settings = project.config.bump
    with tempfile.TemporaryDirectory(prefix="pq", ignore_cleanup_errors=True) as name:
        conflict = Path(name, "conflict.json")
        described = {
            "patch": pick.file,
            "message": store.read_commit(pick.old).message,
            "files": pick.conflicts,
            "kinds": pick.kinds,
            "versions": _write_versions(Path(name), store, replay, pick),
            "commits": [asdict(commit) for commit in pick.commits],
            "upstream": replay.upstream.commit,
        }
        write_whole(conflict, json.dumps(described, indent=2).encode())
        status = run_logged(
            workspace.words(settings.resolver),
            cwd=project.root,
            env=workspace.variables() | {"PATCHQ_CONFLICT": str(conflict)},
            log=log,
            on_line=workspace.reporter.output,
            timeout=settings.timeout,
        )
    if status is None:
        return f"it timed out after {settings.timeout} s"
    if not status:
        return ""
    return f"it has failed: {describe_status(status)}"


def _write_versions(folder: Path, store: Store, replay: Replay, pick: Pick) -> dict[str, dict[str, str]]:
    """Write the three versions of each text file in conflict, for a merge tool, and return their paths."""
    merged = Merged(pick.marked, replay.stages)
    versions: dict[str, dict[str, str]] = {path: {} for path in pick.conflicts}
    for path in pick.conflicts:
        for side, entry in zip(("base", "upstream", "patch"), merged.sides(path), strict=True):
            if entry and is_text(store, entry):
                write_whole(folder / side / path, store.data(entry[1]))
                versions[path][side] = str(folder / side / path)
    return versions


def _new_repository(folder: Path, store: Store) -> Git:
    git = Git(folder / ".git", folder)
    remove(git.git_dir)
    make_git_dir(git.git_dir)
    write_whole(git.git_dir / "objects/info/alternates", os.fsencode(store.git_dir / "objects"))
    return git


def _read_tree(folder: Path, store: Store, marked: str) -> str:
    """Return the files as they stand, but for new ones that upstream ignores. What was done with git does not count."""
    folder.mkdir(parents=True, exist_ok=True)
    git = _new_repository(folder, store)
    git.run("read-tree", marked)
    git.run("add", "--all")
    tree = git.line("write-tree")
    copy_tree(git, tree, Git(store.git_dir))
    return tree
