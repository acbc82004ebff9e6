from pathlib import Path

import click

from patchq.cli.changes import PICKED, RESOLVED, changed_files, show_report
from patchq.cli.console import Console
from patchq.cli.options import json_option, pass_console, verbose_option
from patchq.config import find_project


@click.command("rebase")
@click.argument("revision", metavar="[REV]", default="")
@click.option("--archive", metavar="SOURCE", default="", help="Take upstream from pypi:NAME==VERSION, a URL or a file.")
@click.option("--subdir", metavar="FOLDER", help="Where the tree is in the archive; by default, as in the old pin's.")
@click.option("--dry-run", is_flag=True, help="Report on every patch, and change nothing.")
@click.option("--continue", "go_on", is_flag=True, help="Go on, with the conflict resolved as the files stand.")
@click.option("--accept", is_flag=True, help="Take the proposed resolution, and go on.")
@click.option("--skip", is_flag=True, help="Drop the patch that is in conflict, and go on.")
@click.option("--abort", is_flag=True, help="Put everything back as it was.")
@json_option
@verbose_option
@pass_console
def command(
    console: Console,
    revision: str,
    archive: str,
    subdir: str | None,
    dry_run: bool,
    go_on: bool,
    accept: bool,
    skip: bool,
    abort: bool,
    as_json: bool,
) -> None:
    """Move the pin and the series to another upstream.

    REV is a commit, a tag or a branch. Each patch is merged from the old pin, and one that upstream has is dropped.

    \b
    Examples:
      patchq rebase master --dry-run
      patchq rebase --archive pypi:llama-cpp-python==0.3.36
      patchq rebase --continue
    """
    if sum((bool(revision or archive), go_on, accept, skip, abort)) != 1:
        raise click.UsageError("Give REV or --archive, or else one of --continue, --accept, --skip and --abort.")
    if (dry_run and not (revision or archive)) or (subdir is not None and not archive):
        raise click.UsageError("--dry-run needs REV or --archive, and --subdir needs --archive.")
    # Late, and each in its branch, as loading the code that writes would take a tenth of a dry run.
    from patchq.stack.replay.model import Purpose

    project = find_project(Path.cwd())
    if dry_run:
        from patchq.stack.operations.dry_run import dry_run as try_rebase
        from patchq.upstream.resolve import new_pin

        upstream = new_pin(project, revision, archive, subdir, console)
        report = try_rebase(project, upstream, console, with_differences=as_json)
    else:
        from patchq.stack.operations import rebase

        if abort:
            report = rebase.abort(project, console)
        elif accept:
            report = rebase.accept(project, console)
        elif go_on or skip:
            report = rebase.go_on(project, console, skip=skip)
        else:
            report = rebase.rebase(project, revision, archive, subdir, console)

    old = project.config.upstream
    new = report.upstream
    if new.commit:
        pin = f"commit {new.commit[:12]}"
    else:
        pin = f"tree {new.tree[:12]}"
    if abort:
        closing = f"Everything is as it was before `patchq {report.purpose}`."
    elif dry_run:
        closing = f"No patch would conflict at {pin}. Nothing has changed."
    elif report.purpose is Purpose.RESOLVE:
        closing = RESOLVED
    elif report.purpose is Purpose.PICK:
        closing = PICKED
    elif report.purpose in (Purpose.EXPORT, Purpose.EDIT):
        closing = f"Exported: {changed_files(report)} changed."
    elif (new.commit, new.tree, new.archives) == (old.commit, old.tree, old.archives):
        closing = f"The pin is at {pin} already."
    else:
        closing = f"\nRebased to {pin}: {changed_files(report)} changed. `patchq undo` takes it back.\n"
        closing += "Next, run `patchq check --prove`, to see which patches are still needed."
    show_report(console, report, as_json, closing)
