"""Which rows the last batch wrote, and copying them out of the engine."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from patchq_engine.errors import OutputError
from patchq_engine.raw import ffi

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Written:
    """The outputs that a batch wrote. The switches may change before they are read."""

    size: int = 0
    outputs: Sequence[int] = ()
    sampled: frozenset[int] = frozenset()  # output rows whose sequence had a sampler attached
    has_logits: bool = False
    has_embeddings: bool = False
    pooled: frozenset[int] = frozenset()  # sequences
    nextn: Sequence[int] | None = None
    layers: frozenset[int] = field(default_factory=frozenset)

    def require(self, condition: object, what: str, remedy: str) -> None:
        if not self.size:
            raise OutputError("there are no outputs: no batch has been evaluated, or the last one failed")
        if not condition:
            raise OutputError(f"the last batch gave no {what}; {remedy}")

    def rows(self, row: int | None, available: Sequence[int]) -> Sequence[int]:
        """Return the row that is asked for, or all that are available. A negative one counts from the batch's end."""
        if row is None:
            return available
        if not -self.size <= operator.index(row) < self.size:
            raise OutputError(f"there is no row {row}: the last batch had {self.size}")
        if row % self.size not in available:
            raise OutputError(f"row {row} was not an output of the last batch")
        return [row % self.size]


def copy_rows(get: Callable[[int], Any], rows: Sequence[int], width: int, single: bool) -> Floats:
    """Copy rows out of the engine's buffers, which the next batch overwrites."""
    result = np.empty((len(rows), width), np.float32)
    for target, row in zip(result, rows, strict=True):
        pointer = get(row)
        if not pointer:
            raise OutputError(f"the engine has no values for row {row}")
        ffi.memmove(target, pointer, target.nbytes)
    if single:
        first: Floats = result[0]
        return first
    return result
