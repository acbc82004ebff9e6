"""Finish a merge of the project that left the series or the pin in conflict."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from patchq.config import FILE_NAME, Project, parse_project
from patchq.config.rewrite import Settings
from patchq.enclosing import ask_paths, top_folder
from patchq.errors import ConflictError, PatchqError, UsageError, listing
from patchq.git import GitError
from patchq.readings import note_input
from patchq.reporter import Reporter
from patchq.series.folder import SUFFIXES, read_series
from patchq.series.quilt import SERIES
from patchq.stack.operations.finish_replay import conclude
from patchq.stack.operations.series_report import SeriesReport
from patchq.stack.operations.undo import ends_in_half, take_back_half, undo_last
from patchq.stack.replay.conflict import refuse_conflict
from patchq.stack.replay.lost_pin import LostPin
from patchq.stack.replay.merge_order import MergedFolder
from patchq.stack.replay.merge_series import SeriesMerge
from patchq.stack.replay.model import Purpose, Replay
from patchq.stack.replay.replay import advance
from patchq.stack.replay.versions import layers_at
from patchq.stack.store.apply_series import base_commit
from patchq.stack.store.base_tree import import_base
from patchq.stack.store.layers import Layer
from patchq.stack.store.line_merge import merge_bytes
from patchq.stack.store.merge import has_markers
from patchq.stack.store.merge_sides import BASE, OURS, THEIRS, find_sides, read_stages
from patchq.stack.store.project_history import Past, file_at, project_at
from patchq.stack.store.record import AppliedPatch
from patchq.stack.transaction.history import History
from patchq.stack.transaction.repositories import head_of
from patchq.stack.transaction.step import Step
from patchq.stack.transaction.transaction import Transaction, transaction
from patchq.stack.writeback.merged_folder import Pasts, changed_paths, provisional_folder, read_merged_folder
from patchq.stack.writeback.other_pins import with_pin, with_pin_as_in
from patchq.stack.writeback.project_file import Contents, Gitlink, with_data


def resolve(root: Path, side: str | None, reporter: Reporter) -> SeriesReport:
    """Merge the two sides' series. `side` is whose pin counts if both have moved it: ours or theirs."""
    report = _finish_cut_off(root, reporter)
    if report:
        return report
    top = top_folder(root)
    try:
        stages = read_stages(top)
    except GitError:
        raise UsageError("the project is in no git repository, so no git merge has stopped") from None
    conflicts = [item for stage in (BASE, OURS, THEIRS) for item in stages[stage].items()]
    if not conflicts:
        hint = "If conflict markers were staged or committed, go back to before that merge, and run it again."
        raise UsageError("no git merge, rebase or stash of the project has left a conflict", hint=hint)
    unmerged = {top / name for name, _ in conflicts}
    commits = find_sides(top, stages)
    with ExitStack() as stack:
        base, ours, theirs = (stack.enter_context(project_at(root, commit)) for commit in commits)
        if not (ours and theirs):
            raise UsageError(f"only one side of this merge has a {FILE_NAME}", hint="Resolve it with git.")
        pasts = base, ours, theirs
        settings = _merged_settings(root, base, ours, theirs, side)
        project = parse_project(root, settings)
        with transaction(project, reporter, as_given=True) as change:
            refuse_conflict(change.worktree)
            note_input(settings)
            for past in filter(None, pasts):
                read_series(past.project)  # inside the transaction, which replaces only what was read there
            folder = read_merged_folder(project, pasts, unmerged, {entry.split()[1] for _, entry in conflicts})
            _check_unmerged(project, folder, unmerged)
            return _resolve(change, commits, pasts, folder, settings, unmerged)


def _finish_cut_off(root: Path, reporter: Reporter) -> SeriesReport | None:
    """Finish an earlier `resolve` that had reached its second step, or else take back its first."""
    history = History(root)
    if not (history.journal.exists() or ends_in_half(history, root)):
        return None
    settings = (root / FILE_NAME).read_bytes()
    if has_markers(settings):
        settings = file_at(root, "HEAD", root / FILE_NAME) or settings
    with transaction(parse_project(root, settings), reporter, as_given=True) as change:
        refuse_conflict(change.worktree)
        if take_back_half(change) or change.finished != Purpose.RESOLVE:
            return None
        return SeriesReport(Purpose.RESOLVE, change.project.config.upstream)


def _check_unmerged(project: Project, folder: MergedFolder, unmerged: set[Path]) -> None:
    upstream = project.config.upstream
    overlays = [project.path(overlay.folder) for overlay in upstream.overlays]
    first = [path for path in unmerged if any(map(path.is_relative_to, overlays))]
    first += [project.patches / name for name in folder.conflicted & folder.disabled]
    if first:
        raise ConflictError(
            "overlays' files or disabled patches are in conflict:",
            detail=listing(map(str, sorted(first))),
            hint="Resolve them as any text, and `git add` them. Then run `patchq resolve`, if more is in conflict.",
        )
    own = {project.root / FILE_NAME, *(project.root / place.path for place in upstream.also_in)}
    own.update(project.patches / name for name in folder.listed)
    in_folder = (path for path in unmerged if path.is_relative_to(project.patches))
    if own.isdisjoint(unmerged) and not any(path.name == SERIES or path.suffix in SUFFIXES for path in in_folder):
        raise UsageError("neither a patch file nor the pin is in conflict", hint="Go on with git.")


def _pin(past: Past | Project | None) -> object:
    return past and (past.config.upstream.commit, past.config.upstream.tree)


def _merged_settings(root: Path, base: Past | None, ours: Past, theirs: Past, side: str | None) -> bytes:
    """Return patchq.toml as git or the user has merged it, or else merged with one pin on all sides."""
    on_disk = (root / FILE_NAME).read_bytes()
    if not has_markers(on_disk):
        return on_disk

    if side is None and len({_pin(base), _pin(ours), _pin(theirs)}) == 3:
        names = [past.config.upstream.rev or past.config.upstream.commit[:12] for past in (ours, theirs)]
        raise ConflictError(
            f"both sides have moved the pin: ours to {names[0]}, and theirs to {names[1]}",
            hint="Choose one with `patchq resolve --pin ours` or `--pin theirs`. In a rebase, git calls yours theirs.",
        )
    chosen = ours
    if side == "theirs" or (side is None and _pin(ours) == _pin(base)):
        chosen = theirs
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
    pasts: Pasts,
    folder: MergedFolder,
    settings: bytes,
    unmerged: set[Path],
) -> SeriesReport:
    """Write a folder without markers first, as a conflict in the source may then wait. `undo` takes back both steps."""
    project = change.project
    store = change.store
    reporter = change.reporter
    versions = [layers_at(past.project, store, past.files, reporter) if past else [] for past in pasts]
    empty = change.compute([])
    lost_pins = [_lost_pin(change, pasts[0], versions[0], past) for past in pasts[1:]]
    merged = SeriesMerge(store, folder, empty.base_tree, _pin(pasts[1]) != _pin(project), lost_pins).merge(*versions)
    for warning in merged.warnings:
        reporter.warn(warning)
    _warn_of_unstaged(project, folder, unmerged, reporter)
    files, contents = provisional_folder(project, pasts, folder, merged, settings)

    picks = []
    patches = []
    for file, patch in zip(files, merged.patches, strict=True):
        picks += [pick if pick.is_fixup else replace(pick, file=file.file) for pick in patch.picks]
        patches.append(AppliedPatch(file.file, file.digest, picks[-1].old, patch.strip))
    series = replace(empty, patches=patches, offsets=merged.offsets)
    known = [layers[-1].commits[-1].id for layers in versions if layers]
    our_head = empty.head
    if versions[1]:
        our_head = versions[1][-1].commits[-1].id
    change.refuse_losses(our_head)
    base = base_commit(store, empty.base_tree)
    replay = Replay(Purpose.RESOLVE, project.config.upstream, series, change.position(empty), base, base, picks)
    replay = advance(store, replay, files)

    links = _merge_other_pins(project, commits, pasts, unmerged, contents, reporter)
    # What is in conflict is staged last, so that git does not commit the merge before it is whole.
    stage = [path for path in changed_paths(top_folder(project.root), contents) if path not in unmerged]
    head = head_of(top_folder(project.root)).commit
    change.commit(Step(replay.command, None, None, gitlinks=links, half_at=head), contents, stage=stage)
    try:
        return conclude(change, replay, files, known)
    except PatchqError:
        if not change.history.journal.exists():  # or else the next command finishes the second step
            undo_last(change)
        raise


def _lost_pin(change: Transaction, base: Past | None, patches: list[Layer], side: Past) -> LostPin | None:
    """Return the side's pin, if it has moved there and the merge takes another. `patches` are the base's."""
    if not patches or _pin(side) in (_pin(base), _pin(change.project)):
        return None
    return LostPin(change.store, patches[0].before, import_base(side.project, change.store, change.reporter))


def _warn_of_unstaged(project: Project, folder: MergedFolder, unmerged: set[Path], reporter: Reporter) -> None:
    paths = ask_paths(project.root, "ls-files", "--modified", "--others", "--exclude-standard")
    unstaged = {project.root / path for path in paths} - unmerged
    names = [name for name in folder.settled if project.patches / name in unstaged]
    if names:
        lines = listing(f"  {name}" for name in names)
        reporter.warn(f"the merged series keeps your changes to these, which you may want to `git add`:\n{lines}")


def _merge_other_pins(
    project: Project,
    commits: tuple[str, ...],
    pasts: Pasts,
    unmerged: set[Path],
    contents: Contents,
    reporter: Reporter,
) -> list[Gitlink]:
    """Add the other files that hold the pin to `contents`, and return the submodules that must move."""
    upstream = project.config.upstream
    pins = [(past or pasts[1]).config.upstream for past in pasts]
    if _pin(pasts[2]) == _pin(project) != _pin(pasts[1]):
        chosen = 2
    else:
        chosen = 1
    links = []
    for name in dict.fromkeys(place.path for place in upstream.also_in if project.root / place.path in unmerged):
        path = project.root / name
        places = [place for place in upstream.also_in if place.path == name]
        if places[0].submodule:
            links.append(Gitlink(name, pins[1].commit, upstream.commit))
        elif has_markers(path.read_bytes()):
            texts = [file_at(project.root, commit, path) or b"" for commit in commits]
            for place in places:
                texts = [text and with_pin(text, place, old, upstream) for text, old in zip(texts, pins, strict=True)]
                if texts[chosen]:
                    texts = [text and with_pin_as_in(text, place, texts[chosen]) for text in texts]
            merged, has_conflicts = merge_bytes(*texts)
            if has_conflicts:
                reporter.warn(f"{name} is in conflict besides the pin, and is left to you")
            else:
                contents |= with_data(path, merged)
    return links
