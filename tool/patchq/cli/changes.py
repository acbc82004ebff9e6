"""Show what a command did to the series."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from patchq.cli.console import Console, count, nearby, say, say_json
from patchq.errors import listing

if TYPE_CHECKING:
    from patchq.bump.account import BlockerEntry
    from patchq.stack.operations.series_report import Carried, SeriesReport

RESOLVED = "Resolved and staged. Go on with git: `git commit`, or `git rebase --continue`."
PICKED = "Picked. Give each new patch a `Test:` trailer, if it has none. `patchq undo` takes it back."
_COLOURS = {"clean": "green", "new": "green", "conflict": "red", "removed": "red", "waiting": None}


def show_report(console: Console, report: "SeriesReport", as_json: bool, closing: str, **more: Any) -> None:
    """Print what became of each patch, and then raise the error of any conflict."""
    console.clear()
    if as_json:
        pin = {"commit": report.upstream.commit or None, "tree": report.upstream.tree or None}
        patches, changes = ([asdict(item) for item in items] for items in (report.patches, report.changes))
        say_json({"pin": pin, "tree": report.tree, "patches": patches, "changes": changes, **more})
    else:
        is_rebase = report.purpose and report.purpose.moves_pin
        for patch in report.patches:
            if is_rebase or patch.outcome == "conflict":
                _show_outcome(patch)
        if not is_rebase:
            for change in report.changes:
                text = change.file
                if change.was:
                    text += f" (was {change.was})"
                _row(change.kind, text)
        if is_rebase and report.tree:
            for patch in report.patches:
                _show_differences(patch)
    if report.error:
        raise report.error
    if not as_json:
        say(closing)


def show_blocker(blocker: "BlockerEntry") -> None:
    if blocker.commit:
        say(f"{blocker.commit} {blocker.subject}", label="Blocker: ", colour="red")
    else:
        say(f"no commit is blamed, as {blocker.doubt}.", label="Blocker: ", colour="red")
    say(f"  {blocker.summary}")
    if len(blocker.candidates) > 1:
        say(f"  The commits before it from {blocker.candidates[0][:12]} on fail in another way, so one may bring it.")
    if blocker.log:
        say(f"  Log: {nearby(Path(blocker.log))}")
    for attempt in blocker.attempts:
        say(f"  The {attempt.by}'s attempt is saved in {nearby(Path(attempt.saved))}")
    if blocker.commit:
        say(f"  To work on it, run `patchq rebase {blocker.commit}`.")


def changed_files(report: "SeriesReport") -> str:
    return count(len(report.changes), "patch file")


def _row(kind: str, text: str) -> None:
    say(text, label=f"  {kind:10}", colour=_COLOURS.get(kind, "yellow"))


def _show_outcome(patch: "Carried") -> None:
    conflicts = [f"{path}: {kind}" for path, kind in patch.conflict_kinds.items()] or patch.conflicts
    if patch.proposed:
        conflicts.append("a resolution is proposed")
    notes = {"upstream": "already upstream, dropped", "skipped": "dropped", "conflict": "; ".join(conflicts)}
    text = patch.file
    if patch.outcome in notes:
        text += f"  ({notes[patch.outcome]})"
    _row(patch.outcome, text)


def _show_differences(patch: "Carried") -> None:
    if not patch.differences:
        return
    say(f"\n{patch.file} itself has changed:")
    for path in dict.fromkeys(difference.path for difference in patch.differences):
        say(f"  {path}")
        labels = {"before": "no longer", "after": "now"}
        lines = (f"    {labels[d.when]:10} {d.line.removesuffix(chr(13))}" for d in patch.differences if d.path == path)
        say(listing(lines, limit=200))
