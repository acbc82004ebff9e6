"""A target's table as one build takes it: with what it extends, and with a value for each option."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace

from patchq.build.options import BareOn
from patchq.config import Config
from patchq.config.build import Defines, Option, Target, Tool
from patchq.errors import UsageError, suggest

_SWITCH = dict.fromkeys(("on", "true", "yes", "1"), True) | dict.fromkeys(("off", "false", "no", "0"), False)


def require_table(kind: str, name: str, tables: Mapping[str, object], asker: str = "") -> None:
    if name not in tables:
        raise UsageError(f"{asker}patchq.toml has no [{kind}.{name}]", hint=suggest(name, tables))


def target_table(config: Config, name: str) -> Target:
    table = _extended(config, (name,))
    for position, (tool, settings) in enumerate(table.tools.items()):
        if settings.option and settings.option not in table.options:
            message = f"`targets.{name}.tools.{tool}.option`: the target has no option `{settings.option}`"
            raise UsageError(message, hint=suggest(settings.option, table.options))
        earlier = list(table.tools)[:position]
        if settings.same_major and settings.same_major not in earlier:
            message = f"`targets.{name}.tools.{tool}.same_major`: no earlier tool is named `{settings.same_major}`"
            raise UsageError(message, hint=suggest(settings.same_major, earlier))
    return table


def _extended(config: Config, chain: tuple[str, ...]) -> Target:
    *askers, name = chain
    require_table("targets", name, config.targets, f"`targets.{askers[-1]}.extends`: " if askers else "")
    if name in askers:
        raise UsageError(f"targets extend each other in a circle: {' -> '.join(chain)}")
    table = config.targets[name]
    if not table.extends:
        return table
    base = _without(_extended(config, (*chain, table.extends)), table.without, name)
    return replace(
        table,
        system=table.system or base.system,
        setup=table.setup or base.setup,
        defines=base.defines | table.defines,
        env=base.env | table.env,
        external=base.external + table.external,
        contains=base.contains + table.contains,
        options=base.options | table.options,
        tools=base.tools | table.tools,
        devices=base.devices | table.devices,
    )


def _without(base: Target, options: list[str], asker: str) -> Target:
    """Return the table without these options, and without the tools that they call for."""
    for option in options:
        if option not in base.options:
            message = f"`targets.{asker}.without`: the target that it extends has no option `{option}`"
            raise UsageError(message, hint=suggest(option, base.options))
    return replace(
        base,
        options={name: option for name, option in base.options.items() if name not in options},
        tools={name: tool for name, tool in base.tools.items() if tool.option not in options},
    )


def tools_for(table: Target, values: Mapping[str, str | bool]) -> dict[str, Tool]:
    """Return the tools that these values of the options call for."""
    wanted = {name: tool for name, tool in table.tools.items() if not tool.option or values[tool.option]}
    replaced = {name for tool in wanted.values() for name in tool.replaces}
    return {name: tool for name, tool in wanted.items() if name not in replaced}


def setup_command(target: str, table: Target, values: Mapping[str, str | bool]) -> str:
    """Return the `patchq setup` that installs the tools which these values of the options call for."""
    words = ["patchq", "setup", target]
    for name in dict.fromkeys(tool.option for tool in tools_for(table, values).values() if tool.option):
        words += ["-o", name if values[name] is True else f"{name}={values[name]}"]
    return shlex.join(words)


def option_values(target: str, table: Target, given: Mapping[str, str]) -> dict[str, str | bool]:
    for name in given:
        if name not in table.options:
            raise UsageError(f"the target {target} has no option `{name}`", hint=suggest(name, table.options))
    values = {
        name: _parse(name, option, given[name]) if name in given else option.default
        for name, option in table.options.items()
    }
    for name, option in table.options.items():
        for other, value in option.excludes.items():
            if values[name] and values.get(other) == value:
                word = {True: "on", False: "off"}[value] if isinstance(value, bool) else value
                raise UsageError(f"the option `{name}` cannot be combined with {other}={word}", hint=option.help)
    return values


def _parse(name: str, option: Option, text: str) -> str | bool:
    if isinstance(option.default, bool):
        if text.lower() not in _SWITCH:
            raise UsageError(f"the option `{name}` is on or off, not {text!r}")
        return _SWITCH[text.lower()]
    if isinstance(text, BareOn) and text not in option.choices:
        raise UsageError(f"the option `{name}` needs a value: -o {name}=VALUE", hint=option.help)
    if option.choices and text not in option.choices:
        raise UsageError(f"the option `{name}` has no choice {text!r}", hint=suggest(text, option.choices))
    if option.pattern and text and not re.fullmatch(option.pattern, text):
        raise UsageError(f"the option `{name}` cannot be {text!r}", hint=option.help)
    return str(text)


def option_defines(table: Target, values: Mapping[str, str | bool]) -> Defines:
    """Return the defines that the options set. An empty value sets none, which leaves the choice to upstream."""
    defines: Defines = {}
    for name, value in values.items():
        option = table.options[name]
        if option.define and value != "":
            defines[option.define] = value
        defines |= option.choices.get(str(value), {})
    return defines
