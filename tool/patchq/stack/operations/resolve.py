"""Finish a merge or a rebase of the project that left the series or the pin in conflict."""

import tomllib
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from patchq.config import FILE_NAME, Config, Project, check_folders, schema
from patchq.config.pin import Upstream
from patchq.config.rewrite import Settings
from patchq.enclosing import ask_git, ask_paths, top_folder
from patchq.errors import ConflictError, PatchqError, UsageError, listing
from patchq.git import GitError
from patchq.readings import note_input
from patchq.reporter import Reporter
from patchq.series.folder import read_series
from patchq.stack.operations.finish_replay import conclude
from patchq.stack.operations.series_report import SeriesReport
from patchq.stack.operations.undo import undo_last
from patchq.stack.replay.conflict import refuse_conflict
from patchq.stack.replay.merge_series import merge_series
from patchq.stack.replay.model import Purpose, Replay
from patchq.stack.replay.replay import advance
from patchq.stack.replay.versions import apply_version, versions_of
from patchq.stack.store.apply_series import base_commit
from patchq.stack.store.merge import has_markers, merge_bytes
from patchq.stack.store.project_history import Past, file_at, project_at
from patchq.stack.store.record import APPLIER_VERSION, AppliedPatch, Record, pin_of
from patchq.stack.transaction.step import Step
from patchq.stack.transaction.transaction import Transaction, transaction
from patchq.stack.writeback.merged_folder import mark_resolved, provisional_folder
from patchq.stack.writeback.other_pins import with_pin
from patchq.stack.writeback.project_file import Contents, Gitlink, with_data


def resolve(root: Path, side: str | None, reporter: Reporter) -> SeriesReport:
    """Merge the two sides' series. `side` is whose pin counts if both have moved it: ours or theirs."""
    commits = _commits_of_merge(root)
    top = top_folder(root)
    unmerged = {top / name for name in ask_paths(top, "diff", "--name-only", "--diff-filter=U")}
    with ExitStack() as stack:
        base, ours, theirs = (stack.enter_context(project_at(root, commit)) for commit in commits)
        if not (ours and theirs):
            raise UsageError(f"only one side of this merge has a {FILE_NAME}", hint="Resolve it with git.")
        settings = _merged_settings(root, base, ours, theirs, side)
        project = Project(root, schema.load(Config, tomllib.loads(settings.decode("utf-8-sig"))))
        check_folders(project)
        _check_unmerged(project, unmerged)
        with transaction(project, reporter, as_given=True) as change:
            refuse_conflict(change.worktree)
            note_input(settings)
            for past in filter(None, (base, ours, theirs)):
                read_series(past.project)  # inside the transaction, which replaces only what was read there
            return _resolve(change, commits, (base, ours, theirs), settings, unmerged)


def _commits_of_merge(root: Path) -> tuple[str, str, str]:
    """Return the base, our commit and theirs, of the git operation that has stopped."""

    def commit(name: str) -> str:
        return ask_git(root, "rev-parse", "--verify", "--quiet", name).decode().strip()

    for head, base, theirs in (
        ("MERGE_HEAD", "", "MERGE_HEAD"),
        ("CHERRY_PICK_HEAD", "CHERRY_PICK_HEAD^", "CHERRY_PICK_HEAD"),
        ("REVERT_HEAD", "REVERT_HEAD", "REVERT_HEAD^"),
        ("REBASE_HEAD", "REBASE_HEAD^", "REBASE_HEAD"),
    ):
        try:
            commit(head)
            base = commit(base) if base else ask_git(root, "merge-base", "HEAD", head).decode().strip()
            return base, commit("HEAD"), commit(theirs)
        except GitError:
            continue
    hint = "If conflict markers were committed, go back to before that merge, and run it and this command again."
    raise UsageError("no git merge, rebase, cherry-pick or revert of the project has stopped", hint=hint)


def _check_unmerged(project: Project, unmerged: set[Path]) -> None:
    upstream = project.config.upstream
    overlays = [project.path(overlay.folder) for overlay in upstream.overlays]
    if first := sorted(path for path in unmerged if any(map(path.is_relative_to, overlays))):
        hint = "Resolve them as any source, and `git add` them. Then run `patchq resolve`."
        raise ConflictError("overlays' files are in conflict:", detail=listing(map(str, first)), hint=hint)
    own = {project.root / FILE_NAME, *(project.root / place.path for place in upstream.also_in)}
    if not any(path in own or path.is_relative_to(project.patches) for path in unmerged):
        raise UsageError("neither a patch file nor the pin is in conflict", hint="Go on with git.")


def _merged_settings(root: Path, base: Past | None, ours: Past, theirs: Past, side: str | None) -> bytes:
    """Return patchq.toml as git or the user has merged it, or else merged with one pin on all sides."""
    if not has_markers(on_disk := (root / FILE_NAME).read_bytes()):
        return on_disk

    def pin(past: Past | None) -> object:
        return past and (past.config.upstream.commit, past.config.upstream.tree)

    if side is None and len({pin(base), pin(ours), pin(theirs)}) == 3:
        names = [past.config.upstream.rev or past.config.upstream.commit[:12] for past in (ours, theirs)]
        raise ConflictError(
            f"both sides have moved the pin: ours to {names[0]}, and theirs to {names[1]}",
            hint="Choose one with `patchq resolve --pin ours` or `--pin theirs`. In a rebase, git calls yours theirs.",
        )
    chosen = theirs if side == "theirs" or (side is None and pin(ours) == pin(base)) else ours
    texts = []
    for past in (base or ours, ours, theirs):
        texts.append(Settings(past.settings))
        texts[-1].set_pin(chosen.config.upstream)
    merged, has_conflicts = merge_bytes(*(text.data for text in texts))
    if has_conflicts:
        hint = "Resolve it by hand, with the pin that you want. Then run `patchq resolve`."
        raise ConflictError(f"both sides have changed the same lines of {FILE_NAME}, besides the pin", hint=hint)
    return merged


def _resolve(
    change: Transaction,
    commits: tuple[str, str, str],
    pasts: tuple[Past | None, Past, Past],
    settings: bytes,
    unmerged: set[Path],
) -> SeriesReport:
    """Write a folder without markers first, as a conflict in the source may then wait. `undo` takes back both steps."""
    project, store, reporter = change.project, change.store, change.reporter
    records = [apply_version(past.project, store, past.files, reporter) if past else None for past in pasts]
    versions = [versions_of(store, r, past.files) if r and past else [] for r, past in zip(records, pasts, strict=True)]
    merged = merge_series(store, *versions)
    for warning in merged.warnings:
        reporter.warn(warning)
    files, contents = provisional_folder(project, pasts, merged, settings, unmerged, reporter)

    empty = change.compute([])
    base = base_commit(store, empty.base_tree)
    pairs = list(zip(files, merged.patches, strict=True))
    picks = [pick if pick.is_fixup else replace(pick, file=f.file) for f, patch in pairs for pick in patch.picks]
    # One commit that reaches all the picks keeps them from git's garbage collection while a conflict waits.
    holder = store.hold([pick.old for pick in picks], empty.base_tree)
    patches = [AppliedPatch(file.file, file.digest, holder, patch.strip) for file, patch in pairs]
    offsets = [offset for record in records if record for offset in record.offsets]
    series = Record(pin_of(project), empty.base_tree, holder, empty.tree, patches, offsets, applier=APPLIER_VERSION)
    known = [record.head for record in records if record]
    change.refuse_losses(known[-2])
    start = change.position(otherwise=empty)
    replay = advance(store, Replay(Purpose.RESOLVE, project.config.upstream, series, start, base, base, picks), files)

    links = _merge_other_pins(project, commits, pasts[1].config.upstream, unmerged, contents, reporter)
    change.commit(Step("resolve", None, None, gitlinks=links), contents)
    try:
        report = conclude(change, replay, files, known)
    except PatchqError:
        undo_last(change)
        raise
    if not report.error:
        mark_resolved(project)
    return report


def _merge_other_pins(
    project: Project,
    commits: tuple[str, ...],
    old: Upstream,
    unmerged: set[Path],
    contents: Contents,
    reporter: Reporter,
) -> list[Gitlink]:
    """Add the other files that hold the pin to `contents`, and return the submodules that must move."""
    upstream, links = project.config.upstream, []
    for name in dict.fromkeys(place.path for place in upstream.also_in if project.root / place.path in unmerged):
        path, places = project.root / name, [place for place in upstream.also_in if place.path == name]
        if places[0].submodule:
            links.append(Gitlink(name, old.commit, upstream.commit))
        elif has_markers(path.read_bytes()):
            texts = [file_at(project.root, commit, path) or b"" for commit in commits]
            for place in places:
                texts = [with_pin(text, place, old, upstream) if text else text for text in texts]
            merged, has_conflicts = merge_bytes(*texts)
            if has_conflicts:
                reporter.warn(f"{name} is in conflict besides the pin, and is left to you")
            else:
                contents |= with_data(path, merged)
    return links
