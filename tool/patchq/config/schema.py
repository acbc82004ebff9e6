"""Turn parsed TOML or JSON into dataclasses, refusing unknown keys and wrong types."""

import dataclasses
import enum
import types
import typing
from functools import cache
from typing import Any, TypeVar

from patchq.errors import UsageError, suggest

T = TypeVar("T")

_NAMES = {
    str: "a string",
    float: "a number",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}


def load(cls: type[T], table: dict[str, Any]) -> T:
    return typing.cast(T, _convert(cls, table, ""))


def _toml_type(kind: Any) -> type:
    if dataclasses.is_dataclass(kind):
        return dict
    return typing.cast(type, typing.get_origin(kind) or kind)


def _convert(kind: Any, value: Any, key: str) -> Any:
    if kind is Any or (type(value) is kind and kind is not str):
        return value
    if kind is str and isinstance(value, str) and "\0" not in value:  # most values, so they go first
        return value
    if isinstance(kind, enum.EnumType):
        try:
            return kind(value)
        except ValueError:
            raise UsageError(f"`{key}` cannot be {value!r}") from None
    if isinstance(kind, types.UnionType):
        choices = typing.get_args(kind)
    else:
        choices = (kind,)
    if value is None and types.NoneType in choices:  # TOML has no null, but stored state does
        return None
    by_type = {_toml_type(choice): choice for choice in choices if choice is not types.NoneType}
    if type(value) not in by_type:
        raise UsageError(f"`{key}` must be {' or '.join(_NAMES[t] for t in by_type)}, not {value!r}")
    kind = by_type[type(value)]
    if dataclasses.is_dataclass(kind):
        return _convert_table(kind, value, f"{key}." if key else "")
    if isinstance(value, list):
        return [_convert(typing.get_args(kind)[0], item, f"{key}[{i}]") for i, item in enumerate(value)]
    if isinstance(value, dict):
        return {name: _convert(typing.get_args(kind)[1], item, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, str) and "\0" in value:
        raise UsageError(f"`{key}` holds a NUL character")
    return value


@cache
def _fields(cls: Any) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for field in dataclasses.fields(cls)}


def _convert_table(cls: Any, table: dict[str, Any], prefix: str) -> Any:
    if hasattr(cls, "upgrade"):  # stored state whose form has changed since a release
        table = cls.upgrade(table)
    fields = _fields(cls)
    for name in table:
        if name not in fields:
            raise UsageError(f"unknown key `{prefix}{name}`", hint=suggest(name, fields))
    for name, field in fields.items():
        if name not in table and field.default is field.default_factory is dataclasses.MISSING:
            raise UsageError(f"`{prefix}{name}` is missing")
    return cls(**{name: _convert(fields[name].type, value, prefix + name) for name, value in table.items()})
