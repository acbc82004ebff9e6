"""Take back the last step: pin, patch files and work tree together."""

from dataclasses import dataclass, replace

from patchq.config import Project
from patchq.errors import MachineError, UsageError, WouldLoseWorkError, listing
from patchq.reporter import Reporter
from patchq.stack.replay.conflict import refuse_conflict
from patchq.stack.replay.model import Step
from patchq.stack.transaction.history import changed_since, read_step, stored_version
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
    with transaction(project, reporter) as change:
        numbers = change.history.numbers()
        if change.finished.startswith("undo "):  # whoever runs it again wants that one step undone, not two
            return Undone(change.finished.removeprefix("undo "), [], len(numbers))
        refuse_conflict(change.worktree)
        return undo_last(change)


def undo_last(change: Transaction) -> Undone:
    numbers = change.history.numbers()
    if not numbers:
        raise UsageError("there is nothing to undo")
    folder, root = change.history.folder(numbers[0]), change.project.root
    if (step := read_step(folder)) is None:
        raise MachineError(
            f"{folder} is damaged, so the last step cannot be undone",
            hint="Nothing has changed. Remove that folder to reach the steps before it.",
        )
    if changed := changed_since(root, step):
        raise WouldLoseWorkError(
            f"these have changed since `patchq {step.command}`, and undoing it would overwrite them:",
            detail=listing(changed),
            hint="Put them back as it left them, then run `patchq undo`.",
        )
    contents: Contents = {}
    for rewrite in step.rewrites:
        contents |= stored_version(folder, root / rewrite.path, rewrite.before, rewrite.before_mode)
    links = [replace(link, before=link.after, after=link.before) for link in step.gitlinks]
    reverse = replace(_reverse(change, step, numbers[0]), gitlinks=links)
    change.commit(reverse, contents, force=_has_only_restored_work(change, reverse))
    files = [rewrite.path for rewrite in step.rewrites]
    if step.continues and len(numbers) > 1:
        files = list(dict.fromkeys(files + undo_last(change).files))
    return Undone(step.command, files, len(change.history.numbers()))


def _reverse(change: Transaction, step: Step, number: int) -> Step:
    command, back, survey = f"undo {step.command}", step.before, change.survey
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
    if not (reverse.after and (restored := change.store.ref(RESTORED))):
        return False
    return not find_losses(change.worktree, change.survey, change.store, reverse.after.files, [restored]).describe()
