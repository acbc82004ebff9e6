from dataclasses import asdict
from pathlib import Path

import click

from patchq.cli.console import nearby, say, say_json
from patchq.cli.options import json_option
from patchq.config import find_project
from patchq.errors import listing
from patchq.series.folder import read_series
from patchq.stack.operations.status import PatchState, State, read_status
from patchq.stack.replay.conflict import kind_note

_SUMMARY = {
    State.ABSENT: "is not made yet. Run `patchq apply`.",
    State.FOREIGN: "was not made by patchq, or its .git is damaged. `patchq apply --force` moves it aside.",
    State.INTERRUPTED: "is being changed by a command that was cut off, or still runs. `patchq apply` finishes it.",
    State.CONFLICT: "has a conflict in {patch}. Resolve it, then run `patchq rebase --continue`.",
    State.EDITING: "is stopped at {patch}, for editing. `patchq export` writes it and applies the rest.",
    State.STALE: "differs from the pin plus the series. Run `patchq apply`.",
    State.EDITED: "has changes that are in no patch. Commit them, then run `patchq export`.",
    State.CURRENT: "equals the pin plus the series.",
}


@click.command("status")
@json_option
def command(as_json: bool) -> None:
    """Show the pin, the patches, and how the work tree differs from them.

    \b
    Examples:
      patchq status
      patchq status --json
    """
    project = find_project(Path.cwd())
    upstream = project.config.upstream
    status = read_status(project, read_series(project))
    if as_json:
        pin = {"commit": upstream.commit or None, "tree": upstream.tree or None}
        patches = [{"file": file, "state": state} for file, state in status.patches.items()]
        say_json({"pin": pin, "worktree": project.worktree, **asdict(status), "patches": patches})
        return

    pin_text = ", ".join(f"{kind} {id_}" for kind, id_ in (("commit", upstream.commit), ("tree", upstream.tree)) if id_)
    changed = "it or an overlay has changed" if upstream.overlays else "changed"
    if status.pin_changed:
        pin_text += f" ({changed} since the last apply)"
    say(f"Pin: {pin_text}")
    none = "" if status.patches else " none"
    say(f"Patches in {nearby(project.patches)}:{none}")
    for file, state in status.patches.items():
        say(file, label=f"  {state:13}", colour="green" if state is PatchState.APPLIED else "yellow")
    say(f"Work tree {nearby(project.worktree)} {_SUMMARY[status.state].format(patch=status.stopped_at)}")
    if status.head_moved and not status.commits:
        say("  HEAD is not where apply left it, or a git operation is unfinished.")
    edited = [path for path in status.edited if path not in status.conflicts]
    conflicts = [path + kind_note(status.conflict_kinds, path) for path in status.conflicts]
    kinds = {"conflict": conflicts, "commit": status.commits, "edited": edited, "untracked": status.untracked}
    for kind, items in kinds.items():
        for line in listing(items).splitlines():
            say(line, label=f"  {kind:13}", colour="yellow")
    for note in status.notes:
        say(f"  {note}")
