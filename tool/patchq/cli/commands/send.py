from pathlib import Path

import click

from patchq.cli.complete import patch_names
from patchq.cli.console import Console, say, say_json
from patchq.cli.options import json_option, pass_console, verbose_option
from patchq.config import find_project


@click.command("send")
@click.argument("patch", shell_complete=patch_names)
@click.option("--author", metavar="'NAME <ADDRESS>'", default="", help="By default the patch's own, or else you.")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write a new file, not stdout.")
@json_option
@verbose_option
@pass_console
def command(console: Console, patch: str, author: str, output: Path | None, as_json: bool) -> None:
    """Write a patch for upstream: on the pin alone, with a real author, and without patchq's trailers.

    Nothing is mailed or pushed, and the series stays as it is.

    \b
    Example:
      patchq send 3 | git -C ../llama.cpp am --keep-cr
    """
    from patchq.stack.operations.send import send

    sent = send(find_project(Path.cwd()), patch, author, output.resolve() if output else None, console)
    console.clear()
    if as_json:
        text = sent.text.decode(errors="backslashreplace")
        say_json({"file": sent.file, "authors": sent.authors, "output": output and output.resolve(), "text": text})
    elif output:
        say(f"Wrote {output}.")
    else:
        click.echo(sent.text, nl=False)
