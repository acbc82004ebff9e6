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
    if label and not _is_plain():
        label = click.style(label, fg=colour, bold=True)
    click.echo(label + printable(text), err=err)


def say_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, default=str))


def nearby(path: Path) -> str:
    """Return the path relative to the current folder, if it lies below that."""
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return str(path)


def count(number: int, singular: str, plural: str = "") -> str:
    if number == 1:
        return f"1 {singular}"
    return f"{number} {plural or singular + 's'}"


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
        self._next_draw = 0.0
        self._shown = (0, 0)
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
        amounts = [done]
        if total:
            amounts.append(total)
        if unit == "bytes":
            text = " of ".join(f"{amount / 1e6:.1f}" for amount in amounts) + " MB"
        elif unit:
            text = " of ".join(map(str, amounts)) + f" {unit}"
        else:
            text = ""
        if total:
            text = f"{100 * done // total:3}%  {text}"
        if self._terminal:
            bar = ""
            if total:
                bar = f"[{'#' * (30 * done // total):-<30}] "
            click.echo(f"\r\x1b[K  {bar}{text}", err=True, nl=False)
            self._drawn = True
        else:
            say(f"  {text}", err=True)
