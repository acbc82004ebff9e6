"""The conflict that waits in a work tree, and what to tell whoever runs into it."""

from collections.abc import Mapping

from patchq.errors import ConflictError, listing
from patchq.json_state import read_state
from patchq.stack.replay.model import ConflictKind, Pick, Place, Replay
from patchq.stack.worktree.worktree import WorkTree


def read_conflict(worktree: WorkTree) -> Replay | None:
    if not worktree.conflict_path.exists():
        return None
    if (replay := read_state(worktree.conflict_path, Replay)) is None or replay.stopped_at is None:
        raise ConflictError(
            f"a conflict waits, but {worktree.conflict_path} is damaged",
            hint="Run `patchq apply --force`. It saves your work, and goes back to the pin and the patch files.",
        )
    return replay


def conflict_error(worktree: WorkTree, replay: Replay) -> ConflictError:
    pick = replay.stopped_at
    assert pick
    paths = listing(f"{worktree.root / path}{kind_note(pick.kinds, path)}" for path in pick.conflicts)
    if replay.is_remembered:
        advice = "The files are as you resolved this conflict before. Check them, then run `patchq rebase --continue`."
    elif ConflictKind.STALE in pick.kinds.values():
        advice = "The patch's context is stale, but it merged. Check the files, then run `patchq rebase --continue`."
    elif replay.stages:
        advice = "Resolve it, then run `patchq rebase --continue`."
    else:
        advice = (
            "patchq cannot tell if upstream has this patch. If it has not, check the files, which have it applied,\n"
        )
        advice += "and run `patchq rebase --continue`."
    ways_out = "`patchq rebase --skip` drops this patch, and `patchq rebase --abort` puts everything back."
    # A fixup is folded into the patch before it.
    before = [other.file for other in replay.picks[: replay.picks.index(pick)] if not other.is_fixup]
    name = pick.file or (before[-1] if pick.is_fixup and before and replay.command == "resolve" else "")
    return ConflictError(
        f"`patchq {replay.command}` has stopped at a conflict in {name or 'commit ' + pick.old[:10]}:",
        detail="\n".join([paths, *show_places(pick.places)]),
        hint="\n".join([*revival_warnings(pick), advice, ways_out]),
    )


def kind_note(kinds: Mapping[str, str], path: str) -> str:
    """Return the kind of a path's conflict, to follow its name. One that an older patchq stopped at has none."""
    return f" ({kinds[path]})" if path in kinds else ""


def show_places(places: list[Place]) -> list[str]:
    return [line for p in places for line in (f"{p.role}, at line {p.line} of upstream's {p.path}:", *p.text)]


def revival_warnings(pick: Pick) -> list[str]:
    return [f"Keeping {path} brings back a file that upstream deleted." for path in pick.deleted_upstream]


def refuse_conflict(worktree: WorkTree) -> None:
    if replay := read_conflict(worktree):
        raise conflict_error(worktree, replay)
