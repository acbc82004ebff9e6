"""Try a rebase in a temporary repository, so that it needs no work tree and changes nothing."""

import tempfile
from pathlib import Path

from patchq.config import Project
from patchq.config.pin import Upstream
from patchq.errors import ConflictError
from patchq.reporter import Reporter
from patchq.series.folder import read_series
from patchq.stack.operations.series_report import SeriesReport, carried
from patchq.stack.replay.model import PickOutcome
from patchq.stack.replay.replay import advance, begin_rebase
from patchq.stack.store.apply_series import commit_series
from patchq.stack.store.base_tree import import_base
from patchq.stack.store.temporary import TemporaryStore
from patchq.stack.worktree.worktree import make_git_dir
from patchq.upstream.cache import cached_trees


def dry_run(project: Project, upstream: Upstream, reporter: Reporter) -> SeriesReport:
    files = read_series(project)
    with tempfile.TemporaryDirectory() as folder:
        git_dir = Path(folder, "git")
        make_git_dir(git_dir)
        # The cached trees are read where they are, so that none is copied.
        (git_dir / "objects/info/alternates").write_bytes(bytes(cached_trees(reporter).git_dir / "objects"))
        store = TemporaryStore(git_dir)
        series = commit_series(store, "", import_base(project, store, reporter), files)
        replay = begin_rebase(store, series, upstream, import_base(project.at(upstream), store, reporter))
        patches = carried(store, advance(store, replay, files, past_conflicts=True))
    conflicts = sum(patch.outcome is PickOutcome.CONFLICT for patch in patches)
    hint = "Nothing has changed. Without `--dry-run`, the rebase stops at each for you to resolve it."
    error = ConflictError(f"{conflicts} of {len(patches)} patches would conflict", hint=hint) if conflicts else None
    return SeriesReport(replay.purpose, upstream, patches, error=error)
