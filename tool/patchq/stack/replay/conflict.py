"""The conflict that waits in a work tree, and what to tell whoever runs into it."""

from patchq.errors import ConflictError, listing
from patchq.json_state import read_state
from patchq.stack.replay.model import ConflictKind, Pick, Purpose, Replay
from patchq.stack.worktree.worktree import WorkTree

_SHOWN_COMMITS = 10
_SHOWN_LINES = 40  # of what is proposed for one region
# Where the pin stays, the other side is not upstream's doing: it may be an earlier patch's, or an older upstream.
_WORDS_WITHOUT_A_NEW_PIN = {
    ConflictKind.DELETED_UPSTREAM: "not in the tree",
    ConflictKind.RENAMED_UPSTREAM: "under another name in the tree",
    ConflictKind.RENAMED_BUT_DELETED: "renamed by the patch, not in the tree",
    ConflictKind.LOOK_ALIKE: "perhaps in the tree already",
}


def read_conflict(worktree: WorkTree) -> Replay | None:
    if not worktree.conflict_path.exists():
        return None
    replay = read_state(worktree.conflict_path, Replay)
    if replay is None or replay.stopped_at is None:
        raise ConflictError(
            f"a conflict waits, but {worktree.conflict_path} is damaged",
            hint="Run `patchq apply --force`. It saves your work, and goes back to the pin and the patch files.",
        )
    return replay


def conflict_error(worktree: WorkTree, replay: Replay) -> ConflictError:
    pick = replay.stopped_at
    assert pick
    paths = conflicted_paths(worktree, replay, pick, pick.conflicts)
    return ConflictError(
        f"`patchq {replay.command}` has stopped at a conflict in {title_of(replay, pick)}:",
        detail="\n".join([paths, *explanations(replay, pick)]),
        hint="\n".join([*revival_warnings(replay, pick), _advice(replay, pick), _ways_out(replay, pick)]),
    )


def title_of(replay: Replay, pick: Pick) -> str:
    name = replay.name_of(pick)
    if name in (pick.origin, pick.old):
        return f"commit {name[:12]}"
    return name


def kind_words(replay: Replay, pick: Pick) -> dict[str, str]:
    """Return each path's kind of conflict, in words that are true for this replay."""
    words = {} if replay.purpose.moves_pin else _WORDS_WITHOUT_A_NEW_PIN
    return {path: words.get(kind, kind) for path, kind in pick.kinds.items()}


def conflicted_paths(worktree: WorkTree, replay: Replay, pick: Pick, paths: list[str]) -> str:
    kinds = kind_words(replay, pick)
    return listing(f"{worktree.root / path}{kind_note(kinds, path)}" for path in paths)


def kind_note(kinds: dict[str, str], path: str) -> str:
    """Return the kind of a path's conflict, to follow its name. One that an older patchq stopped at has none."""
    if path not in kinds:
        return ""
    return f" ({kinds[path]})"


def explanations(replay: Replay, pick: Pick) -> list[str]:
    whose = "upstream's " if replay.purpose.moves_pin else ""
    lines = []
    for place in pick.places:
        lines += [f"{place.role}, at line {place.line} of {whose}{place.path}:", *place.text]
    if pick.commits:
        rows = listing((f"  {commit.commit[:12]} {commit.subject}" for commit in pick.commits), limit=_SHOWN_COMMITS)
        lines += [_about_commits(pick), *rows.split("\n")]
    for region in (region for region in pick.regions if region.rule):
        rows = listing((f"  {line}" for line in region.proposed.splitlines()), limit=_SHOWN_LINES)
        lines += [f"proposed for {region.path}:{region.line} ({region.rule}):", *(rows or "  no lines").split("\n")]
    return lines


def _about_commits(pick: Pick) -> str:
    if ConflictKind.REVERTED in pick.kinds.values():
        return "this is a backport of a commit that upstream has since reverted, in whole or in part, by:"
    if ConflictKind.LOOK_ALIKE in pick.kinds.values() and not pick.places:
        return "the new pin has the commit that this is a backport of, yet the patch would change it:"
    return "upstream has changed the patch's lines in:"


def revival(replay: Replay, path: str) -> str:
    """Say what it does to keep a file that the tree below the patch lacks."""
    if replay.purpose.moves_pin:
        return f"brings back {path}, which upstream deleted"
    return f"adds all of {path}, which the pin and the patches before do not have"


def revival_warnings(replay: Replay, pick: Pick) -> list[str]:
    return [f"Keeping the file {revival(replay, path)}." for path in pick.deleted_upstream]


def _advice(replay: Replay, pick: Pick) -> str:
    if replay.is_remembered:
        return "The files are as you resolved this conflict before. Check them, then run `patchq rebase --continue`."
    if ConflictKind.REVERTED in pick.kinds.values():
        return "To carry the change all the same, check the files and run `patchq rebase --continue`."
    if pick.proposal:
        rest = "" if pick.proposal.is_whole else ", and leaves the other conflicts to you"
        return (
            f"A proposal is a guess, so check it. `patchq rebase --accept` takes it{rest}.\n"
            "Or resolve the conflict, then run `patchq rebase --continue`."
        )
    if ConflictKind.STALE in pick.kinds.values():
        return "The patch's context is stale, but it merged. Check the files, then run `patchq rebase --continue`."
    if replay.stages:
        return "Resolve it, then run `patchq rebase --continue`."
    holder = "upstream" if replay.purpose.moves_pin else "the tree"
    return (
        f"patchq cannot tell if {holder} has this change. If it has not, see that the files have it in the right\n"
        "place, and run `patchq rebase --continue`."
    )


def _ways_out(replay: Replay, pick: Pick) -> str:
    skipped = "drops this patch" if pick.file else "leaves out this commit"
    if pick.is_fixup and replay.purpose is Purpose.RESOLVE:
        skipped = "leaves out the other side's change to this patch"
    return f"`patchq rebase --skip` {skipped}, and `patchq rebase --abort` puts everything back."


def refuse_conflict(worktree: WorkTree) -> None:
    replay = read_conflict(worktree)
    if replay:
        raise conflict_error(worktree, replay)
