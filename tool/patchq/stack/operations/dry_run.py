"""Try a rebase in a temporary repository, so that it needs no work tree and changes nothing."""

import re
import tempfile
from pathlib import Path

from patchq.config import Project
from patchq.config.pin import Upstream
from patchq.errors import ConflictError, listing
from patchq.reporter import Reporter
from patchq.series.folder import read_series
from patchq.stack.operations.series_report import SeriesReport, carried
from patchq.stack.replay.model import PickOutcome
from patchq.stack.replay.rebaser import Rebaser
from patchq.stack.store.apply_series import commit_series
from patchq.stack.store.base_tree import import_base
from patchq.stack.store.temporary import TemporaryStore
from patchq.stack.worktree.worktree import make_git_dir
from patchq.upstream.cache import cached_trees

_BACKPORT = re.compile(rb"^Upstream-Status: *Backport", re.IGNORECASE | re.MULTILINE)


def dry_run(project: Project, upstream: Upstream, reporter: Reporter, *, with_differences: bool) -> SeriesReport:
    files = read_series(project)
    with tempfile.TemporaryDirectory() as folder:
        git_dir = Path(folder, "git")
        make_git_dir(git_dir)
        # The cached trees are read where they are, so that none is copied.
        (git_dir / "objects/info/alternates").write_bytes(bytes(cached_trees(reporter).git_dir / "objects"))
        store = TemporaryStore(git_dir)
        series = commit_series(store, "", import_base(project, store, reporter), files)
        replay = Rebaser(project, store, files, series, reporter, looks_up=False).onto(upstream, past_conflicts=True)
        patches = carried(store, replay, with_differences=with_differences)
    conflicts = sum(patch.outcome is PickOutcome.CONFLICT for patch in patches)
    hint = "Nothing has changed. Without `--dry-run`, the rebase stops at each for you to resolve it."
    kept = {patch.file for patch in patches if patch.outcome is not PickOutcome.UPSTREAM}
    backports = [file.file for file in files if file.file in kept and _BACKPORT.search(file.data)]
    if backports:
        names = listing(f"  {name}" for name in backports)
        reporter.warn(f"a dry run looks up no commits, so the rebase may drop these backports or stop:\n{names}")
    error = None
    if conflicts:
        error = ConflictError(f"{conflicts} of {len(patches)} patches would conflict", hint=hint)
    return SeriesReport(replay.purpose, upstream, patches, error=error)
