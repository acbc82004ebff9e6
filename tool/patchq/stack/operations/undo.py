"""Take back the last step: pin, patch files and work tree together."""

from dataclasses import dataclass, replace
from pathlib import Path

from patchq.config import Project
from patchq.enclosing import top_folder
from patchq.errors import MachineError, UsageError, WouldLoseWorkError, listing
from patchq.readings import read_input
from patchq.reporter import Reporter
from patchq.stack.replay.conflict import refuse_conflict
from patchq.stack.transaction.history import History, read_step
from patchq.stack.transaction.journal import Unfinished
from patchq.stack.transaction.repositories import head_of
from patchq.stack.transaction.rewrites import located, progress, stored_version
from patchq.stack.transaction.step import Step
from patchq.stack.transaction.transaction import Transaction, transaction
from patchq.stack.worktree.losses import find_losses
from patchq.stack.worktree.worktree import RESTORED
from patchq.stack.writeback.project_file import Contents


@dataclass(frozen=True)
class Undone:
    command: str
    files: list[str]  # from the project's root
    steps_left: int


def undo(project: Project, reporter: Reporter) -> Undone:
    with transaction(project, reporter, unfinished=Unfinished.GIVE_UP) as change:
        numbers = change.history.numbers()
        if change.given_up:
            return Undone(change.given_up, [], len(numbers))
        if change.finished.startswith("undo "):  # whoever runs it again wants that one step undone, not two
            take_back_half(change)
            return Undone(change.finished.removeprefix("undo "), [], len(change.history.numbers()))
        refuse_conflict(change.worktree)
        return undo_last(change)


def ends_in_half(history: History, root: Path) -> bool:
    """Whether the last step is the first half of a command that was cut off, and nothing has moved on since."""
    numbers = history.numbers()
    step = None
    if numbers:
        step = read_step(history.folder(numbers[0]))
    if not (step and step.half_at):
        return False
    return step.half_at == head_of(top_folder(root)).commit and not progress(root, step)[2]


def take_back_half(change: Transaction) -> bool:
    is_half = ends_in_half(change.history, change.project.root)
    if is_half:
        undo_last(change)
    return is_half


def undo_last(change: Transaction) -> Undone:
    numbers = change.history.numbers()
    if not numbers:
        raise UsageError("there is nothing to undo")
    folder = change.history.folder(numbers[0])
    root = change.project.root
    step = read_step(folder)
    if step is None:
        raise MachineError(
            f"{folder} is damaged, so the last step cannot be undone",
            hint="Nothing has changed. Remove that folder to reach the steps before it.",
        )
    if step.into and not located(root, step.into).is_dir():  # it has been removed since, as build folders are
        step = replace(step, rewrites=[], repositories=[])
    done, _, changed = progress(root, step)
    if changed:
        raise WouldLoseWorkError(
            f"these have changed since `patchq {step.command}`, and undoing it would overwrite them:",
            detail=listing(rewrite.path for rewrite in changed),
            hint="Put them back as it left them, then run `patchq undo`.",
        )
    contents: Contents = {}
    for rewrite in done:
        contents |= stored_version(folder, located(root, rewrite.path), rewrite.before, rewrite.before_mode)
        if rewrite.after:
            read_input(folder / rewrite.after)
    # What was staged in the project has been committed if its HEAD has moved since.
    repositories = [
        moved.backward()
        for moved in step.repositories
        if moved.before != moved.after or head_of(located(root, moved.folder)) == moved.after
    ]
    links = [link.backward() for link in step.gitlinks]
    reverse = replace(_reverse(change, step, numbers[0]), gitlinks=links, repositories=repositories, into=step.into)
    change.commit(reverse, contents, force=_has_only_restored_work(change, reverse))
    files = [rewrite.path for rewrite in step.rewrites]
    if step.continues and len(numbers) > 1:
        files = list(dict.fromkeys(files + undo_last(change).files))
    return Undone(step.command, files, len(change.history.numbers()))


def _reverse(change: Transaction, step: Step, number: int) -> Step:
    command = f"undo {step.command}"
    back = step.before
    survey = change.survey
    git = change.worktree.git
    if not (back and step.after and change.has_worktree and git.has_objects(back.files, back.applied)):
        if back:
            change.reporter.warn("the work tree is not the one that this step changed. Run `patchq apply` next.")
        return Step(command, None, None, is_undoable=False, undoes=number)
    store = change.store
    keeps_edits = step.keeps_edits and store.tree_of(survey.head) == store.tree_of(back.files)
    return Step(command, None, back, keeps_edits=keeps_edits, is_undoable=False, undoes=number)


def _has_only_restored_work(change: Transaction, reverse: Step) -> bool:
    """Whether all work in the way is what the last undo brought back. That is saved, and does not bar the way."""
    if not reverse.after:
        return False
    restored = change.store.ref(RESTORED)
    if not restored:
        return False
    return not find_losses(change.worktree, change.survey, change.store, reverse.after.files, [restored]).describe()
