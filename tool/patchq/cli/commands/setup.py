import re
from pathlib import Path

import click

from patchq.cli.console import Console, say, say_json
from patchq.cli.options import json_option, pass_console, values_option, verbose_option
from patchq.config import find_project


@click.command("setup")
@click.argument("target")
@values_option
@click.option("--release", default="", metavar="N.N", help="Install this whole CUDA toolkit, such as 12.9.")
@json_option
@verbose_option
@pass_console
def command(console: Console, /, target: str, values: dict[str, str], release: str, as_json: bool) -> None:
    """Install the tools that a target needs and this machine lacks.

    A preset's toolchains need no root, and go into patchq's own folder. For a target that has a `setup` in
    patchq.toml, that command is run.

    \b
    Examples:
      patchq setup vulkan
      patchq setup cpu -o glibc=2.28
      patchq setup cuda --release 12.9
    """
    from patchq.build.options import Options
    from patchq.build.toolchain.setup import set_up

    if release and not re.fullmatch(r"1[2-9]\.\d+", release):
        raise click.BadParameter(f"{release!r} is not a release from 12.0 on, such as 12.9", param_hint="--release")
    done = set_up(find_project(Path.cwd()), Options(target, values=values), release, console)
    console.clear()
    if as_json:
        say_json({"target": target, "done": done})
    else:
        if done:
            say(f"{target} can be built.")
        else:
            say(f"{target} can be built, and nothing had to be installed.")
