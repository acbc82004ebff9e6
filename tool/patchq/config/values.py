"""Checks on single values."""

import re
import shlex

from patchq import limits
from patchq.errors import UsageError


def require(condition: object, message: str, hint: str = "") -> None:
    if not condition:
        raise UsageError(message, hint=hint)


def checked_hex(key: str, value: str, digits: int) -> str:
    require(
        not value or re.fullmatch(f"[0-9a-fA-F]{{{digits}}}", value),
        f"`{key}` must be {digits} hexadecimal digits, not {value!r}",
        "A pin is exact: branch names, tags and short ids can come to mean something else.",
    )
    return value.lower()


def check_command(key: str, command: str) -> None:
    try:
        require(not command or shlex.split(command), f"`{key}` is blank")
    except ValueError as error:
        raise UsageError(f"`{key}` cannot be split into words: {error}") from None


def check_strip(key: str, level: int | None) -> None:
    require(0 <= (level or 0) <= limits.STRIP.most, f"`{key}` must be from 0 to {limits.STRIP.most}")
