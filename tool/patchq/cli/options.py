"""Options that several commands share."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from patchq.build.options import BareOn
from patchq.cli.console import Console

F = TypeVar("F", bound=Callable[..., Any])

_SANITIZERS = ("address", "undefined", "thread")

pass_console = click.make_pass_decorator(Console)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def _be_verbose(context: click.Context, _: click.Parameter, value: bool) -> None:
    context.ensure_object(Console).verbose = value


verbose_option = click.option(
    "-v", "--verbose", is_flag=True, expose_value=False, callback=_be_verbose, help="Show what child commands print."
)


def _parse_shard(_context: click.Context, _: click.Parameter, value: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", value)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"{value!r} is not K/N with K from 1 to N, such as 2/3")
    return int(match[1]), int(match[2])


shard_option = click.option(
    "--shard", default="1/1", metavar="K/N", callback=_parse_shard, help="Take the Kth of N shares."
)
cache_option = click.option(
    "--cache/--no-cache", "reuse", default=True, help="Use earlier runs' results (the default), or run again."
)


def _parse_defines(_context: click.Context, _: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    defines = {}
    for value in values:
        match = re.fullmatch(r"([\w.+-]+)(?::[A-Z]+)?=(.*)", value, re.DOTALL)
        if not match:
            raise click.BadParameter(f"{value!r} is not NAME=VALUE")
        defines[match[1]] = match[2]
    return defines


def _parse_values(_context: click.Context, _: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    """Parse NAME=VALUE words. A name alone turns a switch on."""
    return {name: text if equals else BareOn("on") for name, equals, text in (value.partition("=") for value in values)}


values_option = click.option(
    "-o",
    "--option",
    "values",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_parse_values,
    help="Set one of the target's options, which `patchq doctor` lists.",
)


def _parse_sanitizers(_context: click.Context, _: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    names = {name for value in values for name in value.split(",")}
    unknown = names - {*_SANITIZERS}
    if unknown:
        raise click.BadParameter(f"{min(unknown)!r} is not one of {', '.join(_SANITIZERS)}")
    if {"address", "thread"} <= names:
        raise click.BadParameter("address and thread cannot be combined")
    return tuple(sorted(names))


def build_options(command: F) -> F:
    """Add an option for each field of `build.options.Options`."""
    for option in (
        click.option(
            "--isolation/--no-isolation",
            "isolated",
            default=True,
            help="Use the target's own environment (the default), or the current one, offline.",
        ),
        click.option(
            "--sanitize",
            "sanitizers",
            multiple=True,
            metavar="LIST",
            callback=_parse_sanitizers,
            help=f"Compile with sanitizers: {', '.join(_SANITIZERS)}.",
        ),
        click.option("--debug", is_flag=True, help="Compile without optimisation, and keep the symbols."),
        click.option(
            "-j", "--jobs", type=click.IntRange(1), metavar="N", help="Run N compilers at once, not one for each core."
        ),
        click.option(
            "-D", "defines", multiple=True, metavar="NAME=VALUE", callback=_parse_defines, help="Set a CMake variable."
        ),
        values_option,
        click.option("--with", "components", multiple=True, metavar="COMPONENT", help="Add an optional component."),
        click.option("--target", default="cpu", show_default=True, metavar="NAME", help="A target of patchq.toml."),
    ):
        command = option(command)
    return command
