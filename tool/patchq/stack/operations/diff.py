"""Compare the series with the one that a commit of the project has."""

from patchq.config import Project
from patchq.reporter import Reporter
from patchq.series.folder import read_series
from patchq.stack.replay.series_diff import SeriesDiff, diff_since
from patchq.stack.store.project_history import commit_of
from patchq.stack.transaction.transaction import transaction


def diff(project: Project, revision: str, reporter: Reporter) -> SeriesDiff:
    commit = commit_of(project.root, revision)
    with transaction(project, reporter) as change:
        return diff_since(change.project, change.store, read_series(change.project), commit, reporter)
