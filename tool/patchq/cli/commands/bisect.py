import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from patchq.cli.changes import show_blocker
from patchq.cli.complete import patch_names
from patchq.cli.console import Console, count, nearby, say, say_json
from patchq.cli.options import build_options, json_option, pass_console, verbose_option
from patchq.config import Project, find_project

_COLOURS = {"good": "green", "bad": "red"}


@click.command("bisect")
@click.argument("reference", metavar="[PATCH]", required=False, shell_complete=patch_names)
@click.option("--upstream", "revision", metavar="REV", help="Search upstream's commits from the pin to this one.")
@build_options
@json_option
@verbose_option
@pass_console
def command(console: Console, /, reference: str | None, revision: str | None, as_json: bool, **options: Any) -> None:
    """Find the first patch that breaks PATCH's tests, or the first upstream commit that breaks the series.

    Trees are built apart from your work tree. With --upstream, a series that conflicts at REV needs no build.
    The exit status is 0 whatever is found.

    \b
    Examples:
      patchq bisect 7
      patchq bisect 12 --with server
      patchq bisect --upstream master
    """
    if reference is not None and revision is None:
        _search_patches(console, find_project(Path.cwd()), reference, as_json, options)
    elif revision is not None and reference is None:
        _search_upstream(console, find_project(Path.cwd()), revision, as_json, options)
    else:
        raise click.UsageError("Give either PATCH or --upstream REV.")


def _search_patches(console: Console, project: Project, reference: str, as_json: bool, options: dict[str, Any]) -> None:
    from patchq.build.options import Options
    from patchq.gate.bisect import bisect_patches

    result = bisect_patches(project, reference, Options(**options), console)
    first = None
    if len(result.candidates) == 1:
        first = result.candidates[0]
    console.clear()
    if as_json:
        say_json({"first": first, **asdict(result)})
        return
    for step in result.steps:
        reason = ""
        if step.reason:
            reason = f": {step.reason}"
        say(step.label + reason, label=f"{step.mark:9}", colour=_COLOURS.get(step.mark, "yellow"))
    if result.unreliable:
        say(f"The tests of {result.file} gave two results on one tree, so patchq cannot tell which patch breaks them.")
        return
    if not result.candidates:
        say(f"The tests of {result.file} pass with the whole series, so there is nothing to find.")
        return
    if first == result.file:
        say(f"The tests of {result.file} fail with that patch alone.")
    elif first:
        say(f"{first} is the first patch that breaks the tests of {result.file}.")
    else:
        say(f"One of {', '.join(result.candidates)} breaks the tests. The trees between them could not be tested.")
    say(f"Log: {nearby([step.log for step in result.steps if step.mark == 'bad'][-1])}")


def _search_upstream(console: Console, project: Project, revision: str, as_json: bool, options: dict[str, Any]) -> None:
    from patchq.build.options import Options
    from patchq.bump.bisect import bisect_upstream

    found = bisect_upstream(project, revision, Options(**options), console)
    error = found.error
    console.clear()
    if as_json:
        where = error and {"file": error.file, "line": error.line, "message": error.message}
        blocker = None
        if found.blocker:
            blocker = asdict(found.blocker)
        blamed = {"first": found.commit or None, "subject": found.subject or None, "error": where, "blocker": blocker}
        say_json({**blamed, "revision": found.revision, "commits": found.commits, "last_good": found.last_good or None})
    elif error:
        say(f"{found.commit} is the first commit that the series does not apply to: {found.subject}")
        say(textwrap.indent(f"{error.message}\n{error.detail}".strip(), "  "))
        say(f"It applies up to {found.last_good[:12]}. To go further, run `patchq rebase {found.commit}`.")
        if found.blocker:
            show_blocker(found.blocker)
    elif found.blocker:
        show_blocker(found.blocker)
    else:
        place = f"{found.revision[:12]}, {count(found.commits, 'commit')} after the pin"
        say(f"The series applies to {place}, and no build or test fails there.")
