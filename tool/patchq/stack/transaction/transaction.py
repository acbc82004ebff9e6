"""The one way to change a project: compute, refuse or save, write the journal, then write the rest."""

import errno
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from patchq.background import Background
from patchq.config import Project, find_project
from patchq.config.pin import Upstream
from patchq.enclosing import gitlink_at, top_folder
from patchq.errors import MachineError, PatchqError, WouldLoseWorkError, listing
from patchq.files import partial_of
from patchq.overlays import read_overlays
from patchq.readings import Readings, note_input, recording
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile
from patchq.stack.replay.model import Position
from patchq.stack.store.apply_cache import ApplyCache
from patchq.stack.store.apply_series import Fuzz, base_commit, commit_series, refuse_changes_to
from patchq.stack.store.objects import Store, load_library
from patchq.stack.store.record import APPLIER_VERSION, Record, pin_of
from patchq.stack.store.surprises import lfs_pointers, warn_of_clashes, warn_of_pointers
from patchq.stack.transaction.checkout import check_out, put_back, refuse_read_only, write_record
from patchq.stack.transaction.history import MAX_STEPS, History, read_step
from patchq.stack.transaction.journal import Unfinished, exclusive, journal_in
from patchq.stack.transaction.rescue import Saved, keep_commit, move_aside, save_files, save_work
from patchq.stack.transaction.rewrites import (
    located,
    present_files,
    progress,
    rewrite_of,
    stored_version,
    write_files,
)
from patchq.stack.transaction.step import GitChange, Rewrite, Step
from patchq.stack.worktree.losses import find_losses
from patchq.stack.worktree.worktree import APPLIED, BASE, PENDING, Survey, WorkTree, make_git_dir
from patchq.stack.writeback.project_file import Contents, ProjectFile

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def transaction(
    project: Project, reporter: Reporter, *, unfinished: Unfinished = Unfinished.FINISH, as_given: bool = False
) -> Iterator["Transaction"]:
    """Take the project's lock, finish any step that was cut off, and begin a transaction.

    Read the pin and the series inside it: they may have changed while it waited for the lock, and it replaces only
    what was read there. With `as_given`, patchq.toml is not read again, as a merge may have left it unreadable.
    """
    with exclusive(project, reporter):
        finished = given_up = ""
        if journal_in(project.root).exists():
            finished, given_up = Transaction(project, reporter, Readings()).recover(unfinished)
        try:
            with recording() as readings:
                current = project
                if not as_given:
                    current = find_project(project.root)
                change = Transaction(current, reporter, readings)
                change.finished = finished
                change.given_up = given_up
                yield change
        finally:
            shutil.rmtree(_staging(project), ignore_errors=True)


def _staging(project: Project) -> Path:
    return project.scratch() / "new.git"


class Transaction:
    """One command's change, under the project's lock. Until `commit`, only objects are written."""

    def __init__(self, project: Project, reporter: Reporter, readings: Readings) -> None:
        self.project = project
        self.reporter = reporter
        self.worktree = WorkTree(project.worktree)
        self.history = History(project.root)
        self.finished = self.given_up = ""  # the interrupted command that was finished first, or given up
        self._readings = readings
        self.saved: list[Saved] = []
        self.files_written = 0
        self.has_worktree = False
        self.survey = Survey()
        asking_git = Background(self._survey)
        load_library()
        asking_git.finish()
        if self.has_worktree:
            self.record = self.worktree.read_record()
        else:
            self.record = None

    def _survey(self) -> None:
        survey = self.worktree.survey()
        if survey and self.worktree.has_its_objects():
            self.has_worktree = True
            self.survey = survey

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
        cache = None
        if files:
            cache = ApplyCache(self.store.git_dir)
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
        head = self.survey.head
        base = self.store.ref(BASE)
        applied = self.store.ref(APPLIED)
        if head and base and applied:
            return Position(base, applied, head, head, self.record)
        return self.at(otherwise)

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
        if not self.has_worktree:
            return
        losses = find_losses(self.worktree, self.survey, self.store, target, [])
        if losses.describe():
            raise losses.refusal(self.worktree)

    def commit(
        self, step: Step, contents: Contents | None = None, *, stage: Sequence[Path] = (), force: bool = False
    ) -> None:
        """Carry out the step, write the files, and stage those paths in the project's index.

        All that this would replace is compared with what the command read. Anything else is refused or saved. With
        `force`, work in the work tree is saved and not refused.
        """
        old = present_files(contents or {})
        changed = {path: file for path, file in (contents or {}).items() if file != old[path]}
        rewrites = [rewrite_of(self.project.root, path, old[path], file) for path, file in changed.items()]
        step, to_save = self._guard(replace(step, rewrites=rewrites), {path: old[path] for path in changed}, stage)
        if step.after:
            if not force:
                self.refuse_foreign_folder()
            if self.has_worktree:
                self.survey = self.worktree.survey() or self.survey  # the user may have worked on meanwhile
            else:
                self._move_in()
            self._check_index_lock()
            step = self._clear_the_way(step, step.after, force)
        if to_save:
            self._keep(*save_files(self.project, to_save))
        versions = (file for path in changed for file in (old[path], changed[path]))
        self.history.begin(step, (file.data for file in versions if file))
        try:
            self._carry_out(step, rewrites)
        except OSError as error:
            if error.errno in _NO_ROOM:  # taking it back would need room too
                raise
            self._give_up(step)
            raise
        for path, file in changed.items():
            self._readings.files.pop(path, None)
            if file:
                note_input(file.data, path)
        if step.after and step.after.record:
            self._warn_of_surprises(step.after.record)

    def _warn_of_surprises(self, record: Record) -> None:
        warn_of_clashes(self.store, record.tree, self.worktree.root, self.reporter)
        if self.record is None or self.record.base_tree != record.base_tree:
            warn_of_pointers(lfs_pointers(self.store, record.tree), self.worktree.root, self.reporter)

    def renew_record(self, record: Record) -> None:
        """Store another record of the very commits that the work tree was made with. That is no step."""
        assert self.record and self.record.head == record.head
        write_record(self.worktree, record)

    def _guard(self, step: Step, present: Contents, stage: Sequence[Path]) -> tuple[Step, dict[Path, ProjectFile]]:
        """Refuse to replace what is the user's outside the work tree, or return it to be saved."""
        if not (present or stage or step.gitlinks or step.repositories):
            return step, {}
        # Late, as a plain apply needs neither.
        from patchq.stack.transaction.guard import guard_files, guard_repositories
        from patchq.stack.transaction.repositories import head_of

        root = self.project.root
        if stage:
            top = top_folder(root)
            head = head_of(top)
            names = [os.path.relpath(path, top) for path in stage]
            staging = GitChange(os.path.relpath(top, root), head, head, added=names)
            step = replace(step, repositories=[*step.repositories, staging])
        files = guard_files(root, step.command, present, self._readings)
        step, entries = guard_repositories(root, step, self._readings)
        return step, files | entries

    def recover(self, unfinished: Unfinished) -> tuple[str, str]:
        """Finish the step in the journal, or give it up. Its command is returned first or second, accordingly."""
        step = read_step(self.history.journal)
        if step is None:
            self.reporter.warn("the journal of an interrupted command is damaged. `patchq status` shows what is left.")
            self.history.discard(self.history.journal)
            return "", ""
        if step.into and not located(self.project.root, step.into).is_dir():  # so there is nothing to finish
            self._give_up(replace(step, repositories=[]))
            return "", step.command
        try:
            self._finish(step, force=unfinished is Unfinished.OVERRULE)
        except (OSError, MachineError, WouldLoseWorkError) as error:
            if unfinished is Unfinished.FINISH:
                raise _cannot_finish(step, error) from None
            self.reporter.warn(f"the interrupted `patchq {step.command}` cannot be finished, and is given up: {error}")
            self._give_up(step)
            return "", step.command
        return step.command, ""

    def _finish(self, step: Step, *, force: bool) -> None:
        _, waiting, changed = progress(self.project.root, step)
        if changed and not force:
            raise WouldLoseWorkError(
                f"`patchq {step.command}` was interrupted, and files that it was to write have changed since:",
                detail=listing(rewrite.path for rewrite in changed),
                hint="Put them back, or run `patchq apply --force`, which leaves them as they are.",
            )
        self.reporter.step(f"Finishing the interrupted `patchq {step.command}`")
        to_save = self._guard(step, {}, ())[1]
        if to_save:
            self._keep(*save_files(self.project, to_save))
        if step.after and self.has_worktree and self.store.has(step.after.files):
            git_dir = self.worktree.git_dir
            for lock in (*git_dir.glob("*.lock"), *git_dir.glob("refs/**/*.lock")):  # of a git that was killed with it
                lock.unlink()
            step = self._clear_the_way(step, step.after, force)
        else:
            step = replace(step, after=None)
        self._carry_out(step, waiting)

    def _give_up(self, step: Step) -> None:
        """Take back what the step in the journal has written, as far as that can be done, and forget the step."""
        from patchq.stack.transaction.repositories import head_of, move_repository, move_submodule

        root = self.project.root
        journal = self.history.journal
        done, waiting, _ = progress(root, step)
        try:
            for rewrite in waiting:
                with suppress(OSError):
                    partial_of(located(root, rewrite.path)).unlink()
            write_files(root, journal, [rewrite.backward() for rewrite in done], step.into)
        except OSError as error:
            self.reporter.warn(f"not all of its files can be put back: {error}")
            old: Contents = {}
            for rewrite in progress(root, step)[0]:
                old |= stored_version(journal, located(root, rewrite.path), rewrite.before, rewrite.before_mode)
            self._keep(*save_files(self.project, {path: file for path, file in old.items() if file}))
        try:
            if not waiting:  # these come after the files
                for change in step.repositories:
                    top = located(root, change.folder)
                    if head_of(top).commit in (change.before.commit, change.after.commit):
                        move_repository(top, change.backward(), f"undo {step.command}")
                for link in step.gitlinks:
                    if gitlink_at(root, link.path) == link.after:
                        move_submodule(self.project, link.backward(), self.reporter)
        except MachineError as error:
            self.reporter.warn(f"{error.message}, so its index or its HEAD may be as `patchq {step.command}` left it")
        if step.after and step.before and self.has_worktree:
            with suppress(OSError, MachineError):  # `apply` can tell what is left of it from edits
                put_back(self.worktree, self.store, step.before, step.after)
            if step.before.files != step.before.applied:  # the user's commits may count as exported by now
                ref = keep_commit(self.store, step.before.files)
                self._keep(Saved(ref, self.worktree.git_command("restore", f"--source={ref}", ".")))
        self.history.discard(journal)

    def _move_in(self) -> None:
        worktree = self.worktree
        if not worktree.is_vacant():
            self._keep(move_aside(worktree))
        worktree.root.mkdir(parents=True, exist_ok=True)
        shutil.move(self.store.git_dir, worktree.git_dir)
        self.has_worktree = True
        self.store = Store(worktree.git_dir)

    def _check_index_lock(self) -> None:
        lock = self.worktree.git_dir / "index.lock"
        if self.store.ref(PENDING):  # left by our own checkout, when it was killed
            lock.unlink(missing_ok=True)
        if lock.exists():
            from patchq.stack.transaction.repositories import wait_for_index

            wait_for_index(self.worktree.git_dir, self.worktree.root)

    def _clear_the_way(self, step: Step, to: Position, force: bool) -> Step:
        """Refuse to lose work, or save it and note that in the step, for `undo` and in case it is cut off."""
        store = self.store
        survey = self.survey
        if step.keeps_edits:
            survey = replace(survey, edited=[], staged={})
        differing = store.differences(store.tree_of(survey.head), store.tree_of(to.files))
        self.files_written = len({*differing, *survey.edited})
        refuse_read_only(self.worktree, {*differing, *survey.edited})
        losses = find_losses(self.worktree, survey, store, to.files, step.known)
        if not losses.describe():
            return step
        if not force:
            raise losses.refusal(self.worktree)
        saved, files = save_work(self.worktree, survey, store, losses)
        self._keep(*saved)
        before = step.before
        if before and before.head == survey.head:
            before = replace(before, files=files)
        parent = store.read_commit(files).parent if files else ""  # has the staged changes
        return replace(step, before=before, known=[*step.known, *filter(None, (files, parent, *losses.commits))])

    def _keep(self, *saved: Saved) -> None:
        """Note saved work, and tell the user at once, in case a later step fails."""
        for item in saved:
            self.reporter.warn(f"your work is saved in {item.where}. To get it back:\n  {item.restore}")
        self.saved += saved

    def _carry_out(self, step: Step, rewrites: list[Rewrite]) -> None:
        """Write these of the step's files, and then the rest of the step."""
        root = self.project.root
        write_files(root, self.history.journal, rewrites, step.into)
        if step.repositories or step.gitlinks:
            from patchq.stack.transaction.repositories import move_repository, move_submodule  # late, as few need it

            for change in step.repositories:
                move_repository(located(root, change.folder), change, step.command)
            for link in step.gitlinks:
                move_submodule(self.project, link, self.reporter)
        if step.after:
            check_out(self.worktree, self.store, step, step.after, self.history.next_number() % (MAX_STEPS + 1))
        self.history.end(step)


def _cannot_finish(step: Step, error: OSError | PatchqError) -> PatchqError:
    if isinstance(error, OSError):
        error = MachineError(str(error), hint="Mend that, then run the command again.")
    error.hint = f"{error.hint}\n`patchq undo` gives up the interrupted `patchq {step.command}`.".lstrip()
    return error
