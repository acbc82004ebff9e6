from dataclasses import asdict
from pathlib import Path

import click

from patchq.cli.console import Console, count, nearby, say, say_json
from patchq.cli.options import json_option, pass_console, verbose_option
from patchq.config import FILE_NAME, Project, find_project
from patchq.config.pin import Queue
from patchq.config.presets import preset_names


@click.command("init")
@click.option("--git", metavar="URL", default="", help="Upstream's repository: a URL or a path.")
@click.option("--rev", "--commit", "revision", metavar="REV", default="", help="The commit, tag or branch to pin.")
@click.option("--archive", metavar="SOURCE", default="", help="Take upstream from pypi:NAME==VERSION, a URL or a file.")
@click.option("--subdir", metavar="FOLDER", default="", help="Where the tree is in the archive.")
@click.option("--patches", metavar="FOLDER", default="", help="The patch folder; by default, the one that has patches.")
@click.option("--worktree", metavar="FOLDER", default="", help="Where the patched tree goes.")
@click.option("--fork", metavar="URL", default="", help="Make the patches from this repository's own commits.")
@click.option("--branch", metavar="NAME", default="", help="The fork's branch; by default, its HEAD.")
@click.option("--also-in", is_flag=True, help="Keep the pin in step with the other places where it is found.")
@click.option("--preset", type=click.Choice(preset_names()), help="How upstream is built and tested.")
@click.option("--ci", type=click.Choice(["github"]), help="Write CI workflows, for an existing project too.")
@json_option
@verbose_option
@pass_console
def command(
    console: Console,
    git: str,
    revision: str,
    archive: str,
    subdir: str,
    patches: str,
    worktree: str,
    fork: str,
    branch: str,
    also_in: bool,
    preset: str | None,
    ci: str | None,
    as_json: bool,
) -> None:
    """Write a patchq.toml here, for a new queue, a patch folder, or a fork.

    No patch file is changed.

    \b
    Examples:
      patchq init --git https://github.com/ggml-org/llama.cpp
      patchq init --git ../llama.cpp --rev b6500 --patches third_party/llama.cpp/patches
      patchq init --git https://github.com/ggml-org/llama.cpp --fork ../our-fork --branch ours
      patchq init --git ../cJSON --rev v1.7.12 --preset cmake
      patchq init --ci github
    """
    root = Path.cwd().resolve()
    if ci and not any((git, revision, archive, subdir, patches, worktree, fork, branch, preset)):
        written = _write_workflows(find_project(root), as_json)
        if as_json:
            say_json({"written": written})
        return
    if not (git or archive or (fork and revision)):
        raise click.UsageError("Say where upstream is, with --git or --archive.")
    if (branch and not fork) or (subdir and not archive):
        raise click.UsageError("--branch needs --fork, and --subdir needs --archive.")
    from patchq.config.rewrite import places_as_toml
    from patchq.stack.adopt.init import init, preset_for
    from patchq.upstream.resolve import Wanted

    wanted = Wanted(git, revision, archive, subdir)
    started = init(root, wanted, Queue(patches, worktree), fork, branch, console, also_in=also_in, preset=preset or "")
    project = started.project
    upstream = started.project.config.upstream
    fitting = preset or preset_for(project, console)
    console.clear()
    written = list(started.written)
    if ci:
        written += _write_workflows(project, as_json)
    if as_json:
        pin = {"commit": upstream.commit or None, "tree": upstream.tree}
        places = [{key: value for key, value in asdict(place).items() if value} for place in started.places]
        names = [file.file for file in started.files]
        result = {"pin": pin, "worktree": project.worktree, "patches": names, "written": written, "also_in": places}
        suggested = None
        if fitting and not preset:
            suggested = fitting
        say_json(result | {"preset": preset, "suggested_preset": suggested})
        return
    if upstream.commit:
        pinned = f"commit {upstream.commit[:12]}"
    else:
        pinned = f"tree {upstream.tree[:12]}"
    series = count(len(started.files), "patch", "patches")
    say(f"Wrote {FILE_NAME}: {pinned}, and {series} in {nearby(project.patches)}.")
    if root / ".gitignore" in started.written:
        say("Added the work tree to .gitignore.")
    if started.places and also_in:
        say(f"`patchq rebase` will move the pin in {', '.join(place.path for place in started.places)} too.")
    elif started.places:
        say(f"The pin is in other places too. To have `patchq rebase` move them, add this to {FILE_NAME}:\n")
        say(places_as_toml(started.places))
    if fitting and not preset:
        say(f'To build and test this upstream in its usual way, begin {FILE_NAME} with `preset = "{fitting}"`.')
    say(f"Next, run `patchq apply`, which makes {nearby(project.worktree)}. Commit there, then run `patchq export`.")


def _write_workflows(project: Project, quietly: bool) -> list[Path]:
    from patchq.ci.workflows import write_workflows

    written = write_workflows(project)
    if not quietly:
        for path in written:
            say(f"Wrote {nearby(path)}.")
    return written
