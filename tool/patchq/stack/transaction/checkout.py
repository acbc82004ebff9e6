"""Carry out a step's change to the work tree. Doing it twice is harmless, so one that was cut off can be finished."""

import os

from patchq.errors import MachineError, listing
from patchq.git import Git
from patchq.json_state import write_state
from patchq.series.model import SUBMODULE, blob_id
from patchq.stack.replay.model import Position
from patchq.stack.store import disk
from patchq.stack.store.objects import Store
from patchq.stack.store.record import Record
from patchq.stack.transaction.rewrites import write_file
from patchq.stack.transaction.step import Step
from patchq.stack.worktree.worktree import APPLIED, BASE, BRANCH, PENDING, REPLAYED, RESTORED, UNDO, WorkTree
from patchq.stack.writeback.project_file import project_file


def refuse_read_only(worktree: WorkTree, paths: set[bytes]) -> None:
    """Raise if one of these files cannot be replaced. git would stop halfway, or only warn that it has left one."""
    names = {os.fsdecode(path.rpartition(b"/")[0]) for path in paths}
    places = (worktree.root / name for name in names)
    folders = {next(folder for folder in (place, *place.parents) if folder.is_dir()) for place in places}
    read_only = sorted(str(folder) for folder in folders if not os.access(folder, os.W_OK | os.X_OK))
    if read_only:
        raise MachineError(
            "files of the work tree must change in folders that are read-only:",
            detail=listing(read_only),
            hint="Make them writable, then run the command again.",
        )


def check_out(worktree: WorkTree, store: Store, step: Step, to: Position, slot: int) -> None:
    """Bring the work tree to a position. git writes only the files that differ, and never through a symlink."""
    git = worktree.git
    conflict = step.conflict
    worktree.edit_path.unlink(missing_ok=True)
    worktree.record_path.unlink(missing_ok=True)
    if not step.keeps_edits:
        cut_off = store.ref(PENDING)
        if cut_off and cut_off != to.files:  # so that its new files are tracked, and can go
            git.run("read-tree", "--reset", "-u", cut_off)
        git.run("update-ref", PENDING, to.files)
        git.run("read-tree", "--reset", "-u", to.files)
        store.repository.state_cleanup()
        (worktree.git_dir / "MERGE_AUTOSTASH").unlink(missing_ok=True)

    updates = {BASE: to.base, RESTORED: to.files if step.undoes else "", REPLAYED: ""}
    if step.is_undoable and step.before:
        updates[f"{UNDO}/{slot}"] = step.before.files
    if conflict:  # as in git's own rebase, HEAD leaves the branch, which stays where it was
        stage_conflicts(git, conflict.stages)
        git.run("update-ref", "--no-deref", "HEAD", to.head)
        updates |= {REPLAYED: conflict.series.head, f"{UNDO}/start": conflict.start.files, f"{UNDO}/marked": to.files}
    else:
        updates |= {BRANCH: to.head, APPLIED: to.applied}
    script = "".join(f"update {ref} {id_}\n" for ref, id_ in updates.items() if id_)
    script += "".join(f"delete {ref}\n" for ref, id_ in updates.items() if not id_ and store.ref(ref))
    git.run("update-ref", "-m", f"patchq {step.command}", "--stdin", stdin=script.encode())

    if conflict:
        write_state(worktree.conflict_path, conflict)
    else:
        git.run("symbolic-ref", "HEAD", BRANCH)
        worktree.conflict_path.unlink(missing_ok=True)
    if to.record:
        write_record(worktree, to.record)
    git.run("update-ref", "-d", PENDING)


def put_back(worktree: WorkTree, store: Store, before: Position, to: Position) -> None:
    """Take back the files of a checkout that stopped before it moved HEAD. One that was edited since stays."""
    if store.ref(PENDING) != to.files or store.ref(APPLIED) != before.applied or worktree.conflict_path.exists():
        return
    survey = worktree.survey()
    if not (survey and survey.on_branch and survey.head == before.head):
        return
    old = store.tree_of(before.files)
    new = store.tree_of(to.files)
    written = []
    for path in store.differences(old, new):
        blob = disk.read_file(worktree.root, path)
        if blob is None:
            written.append(path)
        elif (blob.mode, blob_id(blob.data)) == store.leaf(new, path):
            (worktree.root / os.fsdecode(path)).unlink()
            written.append(path)
    for path in written:
        entry = store.leaf(old, path)
        if entry and entry[0] != SUBMODULE and not disk.obstacles(worktree.root, path):
            write_file(worktree.root / os.fsdecode(path), project_file(entry[0], store.data(entry[1])))
    if all(entry == store.leaf(new, path) for path, entry in survey.staged.items()):  # so none of it is the user's
        worktree.git.run("read-tree", "--reset", before.head)
    if worktree.tree_on_disk(untracked=False) == old:  # or else `apply` must still know half-written files
        if before.record:
            write_record(worktree, before.record)
        worktree.git.run("update-ref", "-d", PENDING)


def stage_conflicts(git: Git, stages: list[str]) -> None:
    """Give the index these unmerged entries, in place of those that their paths have."""
    paths = dict.fromkeys(stage.partition("\t")[2] for stage in stages)
    lines = [*(f"0 {'0' * 40}\t{path}" for path in paths), *stages]
    git.run("update-index", "-z", "--index-info", stdin=b"".join(os.fsencode(line) + b"\0" for line in lines))


def write_record(worktree: WorkTree, record: Record) -> None:
    """Store the record. That of an open `edit` cannot be made again, so it also goes into a file of its own."""
    if record.editing:
        write_state(worktree.edit_path, record)
    write_state(worktree.record_path, record)
