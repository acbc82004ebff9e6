"""Open a patch that does not apply as a conflict.

It is put on a tree made for it, in which each hunk's old lines stand at their likeliest place. That gives a commit,
which can be merged as any other is.
"""

from dataclasses import replace

from patchq.config import Project
from patchq.errors import PatchError
from patchq.reporter import Reporter
from patchq.series.cursor import split_lines
from patchq.series.folder import PatchFile, read_series, select
from patchq.series.mismatch import likeliest_span
from patchq.series.model import REGULAR, Action, Blob, Commit, FileChange
from patchq.series.text import Remarks, apply_hunks
from patchq.stack.operations.finish_replay import conclude
from patchq.stack.operations.series_report import SeriesReport
from patchq.stack.replay.conflict import refuse_conflict
from patchq.stack.replay.model import ConflictKind, Pick, PickOutcome, Purpose, Replay
from patchq.stack.replay.replay import advance, merge_pick
from patchq.stack.store.apply_series import base_commit, patched, read_for
from patchq.stack.store.entry import Entry
from patchq.stack.store.objects import Store
from patchq.stack.store.record import APPLIER_VERSION, AppliedPatch, Record, pin_of
from patchq.stack.transaction.transaction import transaction
from patchq.treepath import show


def edit_broken(project: Project, reference: str, error: PatchError, reporter: Reporter) -> SeriesReport:
    """Open the patch as a conflict. `error` is why the series does not apply, and is raised if it is about another."""
    with transaction(project, reporter) as change:
        refuse_conflict(change.worktree)
        store = change.store
        files = read_series(change.project)
        file = select(files, reference)
        if file.file != error.file:
            raise error
        before = change.compute(files[: files.index(file)])
        change.refuse_losses(before.head)
        series, picks = _force_series(store, pin_of(change.project), before.base_tree, files)
        base = base_commit(store, before.base_tree)
        upstream = change.project.config.upstream
        own = [pick for pick in picks if pick.file == file.file][-1]
        position = picks.index(own)
        replay = Replay(Purpose.EDIT, upstream, series, change.position(otherwise=before), base, base, picks[:position])
        replay = advance(store, replay, files)
        if replay.stopped_at:
            return conclude(change, replace(replay, picks=replay.picks + picks[position:]), files, [before.head])

        stopped = advance(store, replace(replay, picks=[*replay.picks, own]), files)
        if not stopped.stopped_at:  # it merges, but with stale context that is a guess, which the user should see
            merged = merge_pick(store, replay, own).tree
            paths = [show(path) for path in store.changes(store.read_commit(own.old))]
            kinds = dict.fromkeys(paths, ConflictKind.STALE)
            waiting = replace(own, outcome=PickOutcome.CONFLICT, conflicts=paths, kinds=kinds)
            marked = store.commit(merged, replay.head, "A conflict\n")
            stopped = replace(replay, picks=[*replay.picks, waiting], marked=marked)
        return conclude(change, replace(stopped, picks=stopped.picks + picks[position + 1 :]), files, [before.head])


def _force_series(store: Store, pin: str, base_tree: str, files: list[PatchFile]) -> tuple[Record, list[Pick]]:
    """Return the series with a pick for each commit. The record's commits include the trees that were made up."""
    head = base_commit(store, base_tree)
    tree = base_tree
    applied = []
    picks = []
    for file in files:
        patch = read_for(store, tree, file)
        for index, commit in enumerate(patch.commits):
            try:
                tree = patched(store, tree, file.file, commit)[0]
            except PatchError:
                tree = store.edit(tree, _as_expected(store, tree, file.file, commit))
                head = store.commit(tree, head, f"The files that {file.file} expects\n")
                tree = patched(store, tree, file.file, commit)[0]
            head = store.commit(tree, head, commit.message, commit.author)
            picks.append(Pick(head, file.file, index))
        applied.append(AppliedPatch(file.file, file.digest, head, patch.strip, file.strip is not None))
    return Record(pin, base_tree, head, tree, applied, [], applier=APPLIER_VERSION), picks


def _as_expected(store: Store, tree: str, file: str, commit: Commit) -> dict[bytes, Entry]:
    """Return the changes to the tree that the commit needs to apply."""
    changes: dict[bytes, Entry] = {}
    for change in commit.changes:
        if change.action is not Action.MODIFY and change.action is not Action.DELETE:
            changes[change.path] = None
        if change.action is Action.CREATE or change.binary:
            continue
        path = next((path for path in (change.source, *change.other_paths) if store.leaf(tree, path)), change.source)
        entry = store.leaf(tree, path)
        data = b""
        if entry and change.action is not Action.DELETE:
            data = store.data(entry[1])
        if change.hunks or not entry:
            mode = entry[0] if entry else REGULAR
            changes[path] = store.add_blob(Blob(mode, _with_old_lines(file, change, data)))
    return changes


def _with_old_lines(file: str, change: FileChange, data: bytes) -> bytes:
    lines = split_lines(data)
    done = 0
    is_crlf = change.line_ends_lost and b"\r\n" in data
    for hunk in change.hunks:
        if is_crlf:
            old = [line.replace(b"\n", b"\r\n") for line in hunk.old]
        else:
            old = hunk.old
        try:
            apply_hunks(file, replace(change, hunks=(hunk,)), b"".join(lines), Remarks())
        except PatchError:
            start, end = likeliest_span(lines[done:], old, max(hunk.old_start - 1 - done, 0))
            above = lines[: done + start]
            below = lines[done + end :]
            is_last = hunk.lines[-1][:1] != b" " and hunk.lines[0][:1] == b" "  # both tools tie it to the file's end
            lines = [*above, *old]
            if not is_last:
                lines += below
            done += start + len(old)
    return b"".join(lines)
