"""Results of the gate's slow steps that follow from their arguments alone, kept from one run to the next."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import patchq
from patchq.files import digest_of, sha256_of
from patchq.json_state import decode, encode, read_state, write_state

T = TypeVar("T")

_MOST_KEPT = 5000


@dataclass(frozen=True)
class _Stored:
    patchq: str
    results: dict[str, str]  # the most recently used last


class Memo:
    """It only saves time, so of two runs at once either may be the one that is kept."""

    def __init__(self, file: Path, *, reuse: bool = True) -> None:
        stored = read_state(file, _Stored) if reuse else None
        self._file, self._has_grown = file, False
        self._results = stored.results if stored and stored.patchq == patchq_id() else {}

    def recall(self, key: object, compute: Callable[[], str], is_good: Callable[[str], bool] = lambda _: True) -> str:
        """Return the result that is kept for this key if it is still good, or else compute it."""
        name = digest_of(key)[:32]
        result = self._results.pop(name, None)
        if result is None or not is_good(result):
            result, self._has_grown = compute(), True
        self._results[name] = result
        return result

    def recall_record(self, key: object, kind: type[T], compute: Callable[[], T]) -> T:
        """Do as `recall` does, for a result that is a dataclass."""
        return decode(self.recall(key, lambda: encode(compute()).decode()).encode(), kind, self._file)

    def save(self) -> None:
        if self._has_grown:
            write_state(self._file, _Stored(patchq_id(), dict(list(self._results.items())[-_MOST_KEPT:])))
            self._has_grown = False


@cache
def patchq_id() -> str:
    """Return patchq's version with a digest of its code and presets, as an install from git keeps its number."""
    package = Path(patchq.__file__).parent
    files = [*package.rglob("*.py"), *package.rglob("*.toml")]
    return digest_of(version("patchq"), {str(file.relative_to(package)): sha256_of(file) for file in files})
