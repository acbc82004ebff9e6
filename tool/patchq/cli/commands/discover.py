from pathlib import Path
from typing import Any

import click

from patchq.cli.complete import patch_names
from patchq.cli.console import Console
from patchq.cli.options import build_options, cache_option, pass_console, shard_option, verbose_option
from patchq.cli.reports import Output, discovery_options
from patchq.config import find_project


@click.command("discover")
@click.argument("references", metavar="[PATCH]...", nargs=-1, shell_complete=patch_names)
@click.option("--write", is_flag=True, help="Record the tests that are found in patchq.toml, for `check --prove`.")
@shard_option
@cache_option
@build_options
@discovery_options
@verbose_option
@pass_console
def command(console: Console, /, **options: Any) -> None:
    """Find which of upstream's tests fail without each patch, and whether the others' lines run at all.

    It runs `test.suite` on the series and without each patch, apart from your work tree. A build with coverage
    tells which patches no test can notice, and those share one build.

    \b
    Examples:
      patchq discover --html evidence.html
      patchq discover --write && patchq check --prove
      patchq discover --shard 1/2 --save shard-1.json
    """
    from patchq.build.options import Options
    from patchq.gate.discover.run import Inquiry, discover

    project = find_project(Path.cwd())
    output = Output.take(console, options)
    asked = {name: options.pop(name) for name in ("references", "write", "shard", "reuse")}
    inquiry = Inquiry(**asked, outputs=tuple(output.files.values()))
    output.finish_discovery(discover(project, inquiry, Options(**options), console))
