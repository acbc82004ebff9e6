"""Change pin, series and work tree together: compute, refuse or save, write the journal, then write the rest."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from patchq.background import Background
from patchq.config import Project, find_project
from patchq.config.pin import Upstream
from patchq.errors import MachineError, WouldLoseWorkError, listing
from patchq.overlays import read_overlays
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile
from patchq.stack.replay.model import Position, Step
from patchq.stack.store.apply_cache import ApplyCache
from patchq.stack.store.apply_series import Fuzz, base_commit, commit_series, refuse_changes_to
from patchq.stack.store.objects import Store, load_library
from patchq.stack.store.record import APPLIER_VERSION, Record, pin_of
from patchq.stack.transaction.checkout import check_out
from patchq.stack.transaction.history import (
    MAX_STEPS,
    History,
    changed_since,
    read_step,
    rewrite_of,
    stored_version,
)
from patchq.stack.transaction.journal import journal_of
from patchq.stack.transaction.lock import exclusive
from patchq.stack.worktree.losses import find_losses
from patchq.stack.worktree.rescue import Saved, move_aside, save_work
from patchq.stack.worktree.worktree import APPLIED, BASE, PENDING, Survey, WorkTree, make_git_dir
from patchq.stack.writeback.project_file import Contents, read_project_file

_LOCK_SECONDS = 2  # for a `git status`, such as an editor's, to let go of the index


@contextmanager
def transaction(
    project: Project, reporter: Reporter, *, overrule_journal: bool = False, as_given: bool = False
) -> Iterator["Transaction"]:
    """Take the project's lock, finish any step that was cut off, and begin a transaction.

    Read the pin and the series from what this gives: they may have changed while it waited for the lock. With
    `overrule_journal`, the old step is finished even where the user has changed its files since. With `as_given`,
    patchq.toml is not read again, as a merge may have left it unreadable.
    """
    with exclusive(project, reporter):
        finished = ""
        if journal_of(project).exists():
            finished = Transaction(project, reporter).recover(force=overrule_journal)
        try:
            yield Transaction(project if as_given else find_project(project.root), reporter, finished)
        finally:
            shutil.rmtree(_staging(project), ignore_errors=True)


def _staging(project: Project) -> Path:
    return project.scratch() / "new.git"


class Transaction:
    """One command's change, under the project's lock. Until `commit`, only objects are written."""

    def __init__(self, project: Project, reporter: Reporter, finished: str = "") -> None:
        self.project, self.reporter = project, reporter
        self.worktree = WorkTree(project.worktree)
        self.history = History(project)
        self.finished = finished  # the interrupted command that was finished first
        self.saved: list[Saved] = []
        self.files_written = 0
        self.has_worktree, self.survey = False, Survey()
        asking_git = Background(self._survey)
        load_library()
        asking_git.finish()
        self.record = self.worktree.read_record() if self.has_worktree else None

    def _survey(self) -> None:
        if (survey := self.worktree.survey()) and self.worktree.has_its_objects():
            self.has_worktree, self.survey = True, survey

    @cached_property
    def store(self) -> Store:
        """The object store. A new one is made elsewhere and moved in, so that a failure leaves no work tree."""
        if self.has_worktree:
            return Store(self.worktree.git_dir)
        staging = _staging(self.project)
        shutil.rmtree(staging, ignore_errors=True)
        make_git_dir(staging)
        return Store(staging)

    def base_tree(self, upstream: Upstream) -> str:
        project = self.project.at(upstream)
        if self.record and self.record.pin == pin_of(project) and self.record.applier == APPLIER_VERSION:
            return self.record.base_tree
        from patchq.stack.store.base_tree import import_base  # late, as the modules that download are slow to load

        return import_base(project, self.store, self.reporter)

    def compute(self, files: list[PatchFile], base_tree: str = "", fuzz: Fuzz | None = None) -> Record:
        cache = ApplyCache(self.store.git_dir) if files else None
        base_tree = base_tree or self.base_tree(self.project.config.upstream)
        record = commit_series(self.store, pin_of(self.project), base_tree, files, cache=cache, fuzz=fuzz)
        refuse_changes_to(self.store, read_overlays(self.project), record)
        if cache:
            cache.save()
        return record

    def at(self, record: Record) -> Position:
        return Position.at(base_commit(self.store, record.base_tree), record)

    def position(self, otherwise: Record) -> Position:
        """Return where the work tree is, but for uncommitted edits."""
        head, base, applied = self.survey.head, self.store.ref(BASE), self.store.ref(APPLIED)
        return Position(base, applied, head, head, self.record) if head and base and applied else self.at(otherwise)

    def refuse_foreign_folder(self) -> None:
        """Raise if something other than a work tree of patchq's is in the work tree's place."""
        if not (self.has_worktree or self.worktree.is_vacant()):
            raise WouldLoseWorkError(
                f"{self.worktree.root} exists, and is not a work tree that patchq made, or its .git is damaged",
                hint="Run `patchq apply --force`, which moves it aside first, or change `queue.worktree`.",
            )

    def refuse_losses(self, target: str) -> None:
        """Raise if checking out `target` would lose work, for a command that should say so before it does slow work."""
        self.refuse_foreign_folder()
        if self.has_worktree and (losses := find_losses(self.worktree, self.survey, self.store, target, [])).describe():
            raise losses.refusal(self.worktree)

    def commit(self, step: Step, contents: Contents | None = None, *, force: bool = False) -> None:
        """Carry out the step. Work that it would overwrite is refused, or with `force` saved first."""
        old = {path: read_project_file(path) for path in contents or {}}
        changed = {path: file for path, file in (contents or {}).items() if file != old[path]}
        rewrites = [rewrite_of(self.project.root, path, old[path], file) for path, file in changed.items()]
        step = replace(step, rewrites=rewrites)
        if step.after:
            if not force:
                self.refuse_foreign_folder()
            if not self.has_worktree:
                self._move_in()
            self._check_index_lock()
            step = self._clear_the_way(step, step.after, force)
        versions = (file for path in changed for file in (old[path], changed[path]))
        self.history.begin(step, (file.data for file in versions if file))
        self._carry_out(step)

    def recover(self, *, force: bool) -> str:
        """Finish the step in the journal, and give its command."""
        journal = self.history.journal
        if (step := read_step(journal)) is None:
            self.reporter.warn("the journal of an interrupted command is damaged. `patchq status` shows what is left.")
            self.history.discard(journal)
            return ""
        if changed := changed_since(self.project.root, step):
            if not force:
                raise WouldLoseWorkError(
                    f"`patchq {step.command}` was interrupted, and files that it was to write have changed since:",
                    detail=listing(changed),
                    hint="Put them back, or run `patchq apply --force`, which leaves them as they are.",
                )
            step = replace(step, rewrites=[rewrite for rewrite in step.rewrites if rewrite.path not in changed])
        self.reporter.step(f"Finishing the interrupted `patchq {step.command}`")
        if step.after and self.has_worktree and self.store.has(step.after.files):
            git_dir = self.worktree.git_dir
            for lock in (*git_dir.glob("*.lock"), *git_dir.glob("refs/**/*.lock")):  # of a git that was killed with it
                lock.unlink()
            step = self._clear_the_way(step, step.after, force)
        else:
            step = replace(step, after=None)
        self._carry_out(step)
        return step.command

    def _move_in(self) -> None:
        worktree = self.worktree
        if not worktree.is_vacant():
            self._keep(move_aside(worktree))
        worktree.root.mkdir(parents=True, exist_ok=True)
        shutil.move(self.store.git_dir, worktree.git_dir)
        self.has_worktree, self.store = True, Store(worktree.git_dir)

    def _check_index_lock(self) -> None:
        lock = self.worktree.git_dir / "index.lock"
        if self.store.ref(PENDING):  # left by our own checkout, when it was killed
            lock.unlink(missing_ok=True)
        deadline = time.monotonic() + _LOCK_SECONDS
        while lock.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        if lock.exists():
            raise MachineError(
                f"another git command is using {self.worktree.root}",
                hint=f"Let it finish. If none is running, remove {lock}. Then run the command again.",
            )

    def _clear_the_way(self, step: Step, to: Position, force: bool) -> Step:
        """Refuse to lose work, or save it and note that in the step, for `undo` and in case it is cut off."""
        store, survey = self.store, self.survey
        if step.keeps_edits:
            survey = replace(survey, edited=[], staged={})
        differing = store.differences(store.tree_of(survey.head), store.tree_of(to.files))
        self.files_written = len({*differing, *survey.edited})
        losses = find_losses(self.worktree, survey, store, to.files, step.known)
        if not losses.describe():
            return step
        if not force:
            raise losses.refusal(self.worktree)
        saved, files = save_work(self.worktree, survey, store, losses)
        self._keep(*saved)
        before = replace(step.before, files=files) if step.before and step.before.head == survey.head else step.before
        parent = store.read_commit(files).parent if files else ""  # has the staged changes
        return replace(step, before=before, known=[*step.known, *filter(None, (files, parent, *losses.commits))])

    def _keep(self, *saved: Saved) -> None:
        """Note saved work, and tell the user at once, in case a later step fails."""
        for item in saved:
            self.reporter.warn(f"your work is saved in {item.where}. To get it back:\n  {item.restore}")
        self.saved += saved

    def _carry_out(self, step: Step) -> None:
        """Write the step's files. Removals come last, so that a `series` file never lists a patch that is not there."""
        for rewrite in sorted(step.rewrites, key=lambda rewrite: (not rewrite.after, bool(rewrite.before))):
            version = stored_version(
                self.history.journal, self.project.root / rewrite.path, rewrite.after, rewrite.after_mode
            )
            for path, file in version.items():
                if file:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    file.write(path)
                else:
                    path.unlink(missing_ok=True)
        for link in step.gitlinks:
            from patchq.stack.transaction.submodules import move_submodule  # late, as few projects have one

            move_submodule(self.project, link, self.reporter)
        if step.after:
            check_out(self.worktree, self.store, step, step.after, self.history.next_number() % (MAX_STEPS + 1))
        self.history.end(step)
