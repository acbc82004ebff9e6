"""All JSON that patchq stores: a dataclass's fields, beside the version of the format."""

import json
from pathlib import Path
from typing import Any, TypeVar

from patchq.config import schema
from patchq.errors import DamagedStateError, UsageError
from patchq.files import write_whole

T = TypeVar("T")

# A new key with a default needs no new number, as older files still load.
FORMAT = 1


def encode(value: Any) -> bytes:
    return json.dumps({"format": FORMAT, **vars(value)}, default=vars).encode() + b"\n"


def decode(data: bytes, kind: type[T], path: Path, derived: tuple[str, ...] = ()) -> T:
    """Read what `encode` gave, from the file at `path`. `derived` keys were written only for other programs."""
    try:
        table = json.loads(data)
    except ValueError as error:
        raise DamagedStateError(f"{path} is not JSON: {error}") from None
    if not isinstance(table, dict) or not isinstance(table.get("format", 1), int):
        raise DamagedStateError(f"{path} is not a file of patchq's")
    version = table.pop("format", 1)
    if version > FORMAT:
        raise UsageError(f"{path} has format {version}, from a newer patchq", hint="Upgrade patchq.")
    try:
        return schema.load(kind, {key: value for key, value in table.items() if key not in derived})
    except UsageError as error:
        raise DamagedStateError(f"{path} is damaged: {error.message}") from None


def read_state(path: Path, kind: type[T]) -> T | None:
    """Read a file that `write_state` wrote. None if it is missing or damaged."""
    try:
        return decode(path.read_bytes(), kind, path)
    except (FileNotFoundError, DamagedStateError):
        return None


def write_state(path: Path, value: Any) -> None:
    write_whole(path, encode(value))
