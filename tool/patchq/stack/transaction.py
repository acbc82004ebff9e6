"""Move the work tree to a new stack of commits: compute, refuse or save, write the files, move the refs."""

import shutil
from dataclasses import dataclass, field

from patchq.config import Project
from patchq.errors import MachineError, WouldLoseWorkError, listing
from patchq.git import Git
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile
from patchq.stack.commits import base_commit, commit_series
from patchq.stack.losses import find_losses
from patchq.stack.objects import Store
from patchq.stack.record import Record, pin_of, read_record, write_record
from patchq.stack.rescue import Saved, move_aside, save_work
from patchq.stack.worktree import APPLIED, BASE, BRANCH, PENDING, Survey, WorkTree, make_git_dir
from patchq.upstream.cache import import_pin


@dataclass
class Transaction:
    """The caller holds the project's lock."""

    project: Project
    reporter: Reporter
    force: bool
    saved: list[Saved] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._worktree = WorkTree(self.project.worktree)

    def apply(self, files: list[PatchFile], survey: Survey | None) -> tuple[Record, int]:
        """The new record, and how many files were written or removed."""
        worktree = self._worktree
        if survey is None or not worktree.git.has_objects("--all"):
            target, survey = self._create(files), Survey()
        else:
            target = self._compute(worktree.git, files, read_record(worktree.record_path))
        store = Store(worktree.git_dir)
        self._check_index_lock(store)
        losses = find_losses(worktree, survey, store, target)
        if lost := losses.describe():
            if not self.force:
                raise WouldLoseWorkError(
                    f"{worktree.root} has work that is in no patch:",
                    detail=listing(lost),
                    hint="Put it into a patch, or run `patchq apply --force`, which saves it first.",
                )
            self._keep(*save_work(worktree, survey, store, losses))
        changed = {*store.differences(store.tree_of(survey.head), target.tree), *survey.edited}
        self._check_out(store, target)
        return target, len(changed)

    def _keep(self, *saved: Saved) -> None:
        """Told at once, in case a later step fails."""
        for item in saved:
            self.reporter.warn(f"your work is saved in {item.where}. To get it back:\n  {item.restore}")
        self.saved += saved

    def _compute(self, repository: Git, files: list[PatchFile], previous: Record | None) -> Record:
        pin = pin_of(self.project.config.upstream)
        if previous and previous.pin == pin:
            base_tree = previous.base_tree
        else:
            base_tree = import_pin(self.project, repository, self.reporter)
        return commit_series(Store(repository.git_dir), pin, base_tree, files)

    def _create(self, files: list[PatchFile]) -> Record:
        """The repository is made elsewhere and moved in, so that a series that fails leaves no work tree."""
        worktree = self._worktree
        if not (worktree.is_vacant() or self.force):
            raise WouldLoseWorkError(
                f"{worktree.root} exists, and is not a work tree that patchq made, or its .git is damaged",
                hint="Run `patchq apply --force`, which moves it aside first, or change `queue.worktree`.",
            )
        staging = self.project.scratch() / "new.git"
        shutil.rmtree(staging, ignore_errors=True)
        try:
            make_git_dir(staging)
            target = self._compute(Git(staging), files, None)
            if not worktree.is_vacant():
                self._keep(move_aside(worktree))
            worktree.root.mkdir(parents=True, exist_ok=True)
            shutil.move(staging, worktree.git_dir)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        return target

    def _check_index_lock(self, store: Store) -> None:
        lock = self._worktree.git_dir / "index.lock"
        if store.ref(PENDING):  # left by our own checkout, when it was killed
            lock.unlink(missing_ok=True)
        elif lock.exists():
            raise MachineError(
                f"another git command is using {self._worktree.root}",
                hint=f"Let it finish. If none is running, remove {lock}. Then run `patchq apply`.",
            )

    def _check_out(self, store: Store, target: Record) -> None:
        """git writes only the files that differ from its index, and never through a symlink."""
        worktree, git = self._worktree, self._worktree.git
        worktree.record_path.unlink(missing_ok=True)
        if interrupted := store.ref(PENDING):  # finish it first, so that its new files are tracked and can be removed
            git.run("read-tree", "--reset", "-u", interrupted)
        git.run("update-ref", PENDING, target.head)
        git.run("read-tree", "--reset", "-u", target.head)
        store.repository.state_cleanup()
        updates = {BRANCH: target.head, APPLIED: target.head, BASE: base_commit(store, target.base_tree)}
        script = "".join(f"update {ref} {commit}\n" for ref, commit in updates.items())
        git.run("update-ref", "-m", "patchq apply", "--stdin", stdin=script.encode())
        git.run("symbolic-ref", "HEAD", BRANCH)
        git.run("update-ref", "-d", PENDING)
        write_record(worktree.record_path, target)
