"""Everything that reaches the terminal. Results go to stdout; progress, warnings and errors to stderr."""

import json
import os
import sys
import textwrap
import time
from pathlib import Path
from typing import Any

import click

from patchq.errors import PatchqError
from patchq.printable import printable
from patchq.reporter import Reporter


def _is_plain() -> bool:
    """Whether the user wants no escape sequences even on a terminal. click leaves them out of pipes."""
    return bool(os.environ.get("NO_COLOR")) or os.environ.get("TERM") == "dumb"


def say(text: str, *, err: bool = False, label: str = "", colour: str | None = None) -> None:
    label = label if _is_plain() or not label else click.style(label, fg=colour, bold=True)
    click.echo(label + printable(text), err=err)


def say_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, default=str))


def nearby(path: Path) -> str:
    """Return the path relative to the current folder, if it lies below that."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def count(number: int, singular: str, plural: str = "") -> str:
    return f"{number} {singular if number == 1 else plural or singular + 's'}"


class Console(Reporter):
    """Reports to stderr. Progress is one redrawn line on a terminal, and a new line every few seconds in a pipe."""

    def __init__(self) -> None:
        self.verbose = False
        self._terminal = sys.stderr.isatty() and not _is_plain()
        self._drawn = False
        self._next_draw = 0.0
        self._shown = 0, 0

    def clear(self) -> None:
        if self._drawn:
            click.echo("\r\x1b[K", err=True, nl=False)
            self._drawn = False

    def step(self, message: str) -> None:
        self.clear()
        self._next_draw, self._shown = 0.0, (0, 0)
        say(message, err=True)

    def warn(self, message: str) -> None:
        self.clear()
        say(message, err=True, label="warning: ", colour="yellow")

    def error(self, error: PatchqError) -> None:
        self.clear()
        say(error.message, err=True, label="error: ", colour="red")
        for text in filter(None, (textwrap.indent(error.detail, "  "), error.hint)):
            say(text, err=True)

    def output(self, line: str) -> None:
        if self.verbose:
            self.clear()
            say(line, err=True)

    def progress(self, done: int, total: int, unit: str) -> None:
        if (done, total) == self._shown or (time.monotonic() < self._next_draw and done != total):
            return
        self._shown = done, total
        self._next_draw = time.monotonic() + (0.1 if self._terminal else 10)
        numbers = [f"{n / 1e6:.1f}" if unit == "bytes" else str(n) for n in (done, total)[: 1 + bool(total)]]
        text = f"{' of '.join(numbers)} {'MB' if unit == 'bytes' else unit}" if unit else ""
        if total:
            text = f"{100 * done // total:3}%  {text}"
        if self._terminal:
            bar = f"[{'#' * (30 * done // total):-<30}] " if total else ""
            click.echo(f"\r\x1b[K  {bar}{text}", err=True, nl=False)
            self._drawn = True
        else:
            say(f"  {text}", err=True)
