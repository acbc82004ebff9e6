"""What the shell offers for an argument."""

from pathlib import Path

import click

from patchq.config import find_project
from patchq.errors import PatchqError
from patchq.series.folder import read_series


def patch_names(_context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """Complete a patch's file name, or its name without the number if what is typed begins like one."""
    try:
        files = read_series(find_project(Path.cwd()))
    except (PatchqError, OSError):
        return []
    by_file = [file.file for file in files if file.file.startswith(typed)]
    return by_file or list(dict.fromkeys(file.name for file in files if file.name.startswith(typed)))
