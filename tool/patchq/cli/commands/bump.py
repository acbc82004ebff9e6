from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from patchq.cli.changes import show_blocker
from patchq.cli.console import Console, count, say, say_json
from patchq.cli.options import build_options, json_option, pass_console, verbose_option
from patchq.config import find_project
from patchq.files import write_whole

if TYPE_CHECKING:
    from patchq.bump.account import Account


@click.command("bump")
@click.argument("revision", metavar="[REV]", default="HEAD")
@click.option("--tags", metavar="GLOB", help="Land only on tags that match, such as 'v*'.")
@click.option("--dry-run", is_flag=True, help="Check and search as usual, and leave the pin where it is.")
@click.option(
    "--markdown",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    metavar="FILE",
    help="Write the text of a pull request.",
)
@build_options
@json_option
@verbose_option
@pass_console
def command(
    console: Console,
    /,
    revision: str,
    tags: str | None,
    dry_run: bool,
    markdown: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Move the pin to a newer upstream, as far as the series merges, builds and passes its tests.

    REV is upstream's head by default. Where something fails there, the commit that brings it is named, the pin moves
    to the newest commit before it at which all holds, and the exit status is 1.

    \b
    Examples:
      patchq bump
      patchq bump --tags 'v*' --markdown pull-request.md
      patchq bump master --dry-run --json
    """
    from patchq.build.options import Options
    from patchq.bump.account import pull_request
    from patchq.bump.move import Goal, bump

    project = find_project(Path.cwd())
    outputs: tuple[Path, ...] = ()
    if markdown:
        outputs = (markdown,)
    for file in outputs:
        file.parent.mkdir(parents=True, exist_ok=True)  # now, so that a wrong path shows early
    account = bump(project, Goal(revision, tags, dry_run, outputs), Options(**options), console)
    console.clear()
    if as_json:
        say_json(asdict(account))
    else:
        _show(account)
    for file in outputs:
        write_whole(file, pull_request(account).encode())
    if not account.ok:
        raise SystemExit(1)


def _show(account: "Account") -> None:
    if account.moved:
        for patch in account.patches:
            note = "probably fixed upstream" if patch.fixed_upstream else patch.verdict
            if patch.outcome in ("upstream", "skipped"):
                note = "dropped"
            say(f"{patch.file}  ({note})" if note else patch.file, label=f"  {patch.outcome:10}")
    for item in account.not_checked:
        say(f"Not checked: {item}")
    for error in account.gate_errors:
        say(f"The gate will object: {error}")
    for blocker in filter(None, [account.blocker, *account.other_blockers]):
        show_blocker(blocker)
    if account.moved:
        place = f"{account.rev or account.new[:12]}, {count(account.commits, 'commit')} on"
        if account.remaining:
            place += f" and {account.remaining} short of {account.target[:12]}"
        if account.dry_run:
            say(f"The pin would move to {place}. Nothing has changed.")
        else:
            say(f"The pin has moved to {place}. `patchq undo` takes it back.")
    elif account.ok:
        say(f"The pin is at {account.old[:12]}, all holds there, and there is nothing newer to move to.")
    else:
        say(f"The pin stays at {account.old[:12]}.")
