from dataclasses import asdict
from pathlib import Path

import click

from patchq.cli.console import Console, count, nearby, say, say_json
from patchq.cli.options import json_option, pass_console, verbose_option
from patchq.config import Project, find_project
from patchq.files import sha256_of
from patchq.series.folder import read_series
from patchq.stack.deliver.source import PatchedSource, prepare_source


@click.command("source")
@click.option("--into", type=click.Path(path_type=Path), metavar="DIR", help="Bring this folder to pin plus series.")
@click.option("--off", is_flag=True, help="With --into: take the series off again, which leaves the pin.")
@click.option("--tar", type=click.Path(path_type=Path), metavar="FILE", help="Write a .tar, .tar.gz or .tar.xz.")
@click.option("--prefix", metavar="FOLDER", default="", help="With --tar: a top folder for the files.")
@click.option("--strict", is_flag=True, help="Fail if the work tree is not exactly the series.")
@json_option
@verbose_option
@pass_console
def command(
    console: Console, into: Path | None, off: bool, tar: Path | None, prefix: str, strict: bool, as_json: bool
) -> None:
    """Give the patched tree to another build system: as a path, in a folder of its own, or as an archive.

    Applies first if the series has changed. By itself, it leaves edits in the work tree as they stand.

    \b
    Examples:
      cmake -S "$(patchq source)" -B build
      patchq source --into vendor/llama.cpp
      patchq source --tar dist/source.tar.gz
    """
    if (into and tar) or (off and not into) or (prefix and not tar):
        raise click.UsageError("Give --into or --tar, not both. --off needs --into, and --prefix needs --tar.")
    project = find_project(Path.cwd())
    if into and off:
        _into(console, project, into.resolve(), None, as_json)
        return
    if tar:
        from patchq.stack.deliver.tar import check_request

        check_request(project, tar, prefix)
    source = prepare_source(project, read_series(project), console, strict=strict or bool(into or tar))
    if into:
        _into(console, project, into.resolve(), source, as_json)
        return
    if tar:
        from patchq.stack.deliver.tar import write_tar

        write_tar(source, tar, prefix, console)
    console.clear()
    if as_json:
        result = source.as_json()
        if tar:
            result |= {"archive": tar.resolve(), "sha256": sha256_of(tar)}
        say_json(result)
    else:
        say(str(tar or source.path))


def _into(console: Console, project: Project, folder: Path, source: PatchedSource | None, as_json: bool) -> None:
    from patchq.stack.deliver.into import bring_into

    brought = bring_into(project, folder, source.tree if source else None, console)
    console.clear()
    if as_json:
        result = {}
        if source:
            result = source.as_json()
        say_json(result | {"source": folder} | asdict(brought))
        return
    state = "the pin plus the series" if source else "the pin alone"
    say(f"{nearby(folder)} is {state}: {count(len(brought.written), 'file')} written, {len(brought.removed)} removed.")
