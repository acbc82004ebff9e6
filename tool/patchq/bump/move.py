"""A bump from start to end: check commits in the lab, and then move the pin in one transaction."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from patchq.build.options import Options
from patchq.bump.account import Account, give_account
from patchq.bump.benches import Benches
from patchq.bump.candidates import Candidates
from patchq.bump.checker import Checker
from patchq.bump.line import Line, newest_of, require_history, tags_like
from patchq.bump.model import Attempt
from patchq.bump.resolver import run_resolver
from patchq.bump.search import advance_to
from patchq.bump.watch import Watch
from patchq.config import Project
from patchq.gate.selection import require_known_options, require_test_command, with_suite_if_needed
from patchq.reporter import Reporter
from patchq.series.folder import read_series
from patchq.series.metadata import read_metadata
from patchq.stack.operations.rebase import write_rebase
from patchq.stack.replay.conflict import refuse_conflict
from patchq.stack.replay.model import Replay
from patchq.stack.store.objects import Store
from patchq.stack.transaction.transaction import transaction
from patchq.stack.writeback.other_pins import without_branch
from patchq.upstream.history import UpstreamHistory
from patchq.upstream.remote import locate
from patchq.upstream.resolve import new_pin, reading


@dataclass(frozen=True)
class Goal:
    revision: str = "HEAD"
    tags: str | None = None  # a pattern, if only such tags may be landed on
    dry_run: bool = False
    outputs: tuple[Path, ...] = ()  # the files to be written, which are no input of any test


def bump(project: Project, goal: Goal, options: Options, reporter: Reporter) -> Account:
    """Move the pin as far toward the goal as all holds. The project is not locked while commits are checked."""
    if not goal.dry_run:
        project = _ready_to_move(project, reporter)
    files = read_series(project)
    require_history(project)
    require_known_options(project.config, options)
    patches = read_metadata(files, project.config.patches)
    options = with_suite_if_needed(patches, project.config, options)
    if any(patch.tests for patch in patches):
        require_test_command(project.config)
    watch = Watch(project, files, goal.outputs)
    history = UpstreamHistory(project, reporter)
    line, landings = _route(project, history, goal, reporter)

    def resolver(store: Store, replay: Replay) -> Attempt:
        benches.close()  # the resolver may run patchq itself
        return run_resolver(project, files, store, replay, options, goal.outputs, reporter)

    configured = resolver if project.config.bump.resolver else None
    candidates = Candidates(project, files, line, options, reporter, resolves=True, resolver=configured)
    with closing(Benches(candidates, options, goal.outputs, reporter)) as benches:
        held, blockers = advance_to(Checker(benches, reporter), landings)
    account = give_account(candidates, history, held, blockers, options, dry_run=goal.dry_run)
    if goal.dry_run or not (held and account.moved):
        watch.refuse_changes()
        return account
    with transaction(project, reporter) as change:
        watch.refuse_changes()
        write_rebase(change, held.candidate.replay, candidates.store)
    return account


def _ready_to_move(project: Project, reporter: Reporter) -> Project:
    """Finish any step that was cut off, and refuse now what would be refused after the builds."""
    with transaction(project, reporter) as change:
        refuse_conflict(change.worktree)
        change.refuse_losses(change.compute(read_series(change.project)).head)
        return change.project


def _route(project: Project, history: UpstreamHistory, goal: Goal, reporter: Reporter) -> tuple[Line, list[int]]:
    """Return the line to the goal, and the positions on it that may be landed on."""
    upstream = project.config.upstream
    target = without_branch(project, new_pin(project, goal.revision, "", None, reporter))
    with reading(f"git {locate(project.root, upstream.git)}"):
        history.fetch(target.commit)
        tags = {}
        if goal.tags is not None:
            tags = tags_like(project, goal.tags)
    if tags:
        line = Line(project, history.git, newest_of(history.git, upstream.commit, target.commit, tags), tags, reporter)
        return line, [position for position, commit in enumerate(line.commits) if not position or commit in tags]
    names = {}
    if goal.revision != "HEAD":
        names = {target.commit: target.rev}
    line = Line(project, history.git, target.commit, names, reporter)
    return line, list(range(line.end + 1))
