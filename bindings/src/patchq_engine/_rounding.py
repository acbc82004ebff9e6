"""Measure how far a model's logits move by rounding alone, as a yardstick for runs that are not exact."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from patchq_engine._outputs import Floats
from patchq_engine.batch import Batch
from patchq_engine.context import Context

# The engine chooses other kernels for a verify window and for a prompt.
_BATCH_SIZES = (9, 128)
# Measured rounding is a sample, and may be zero by luck. These shares of the logits' spread are always allowed.
_FLOAT_FLOOR = 2**-10
_QUANTIZED_FLOOR = 2**-7


@dataclass(frozen=True)
class Rounding:
    mean: float  # of the rows' distances from the serial ones
    largest: float
    lost_tokens: float  # the mean distance when every fourth token is left out

    @property
    def can_tell(self) -> bool:
        """Whether a fault of the cache would stand out. It also fails if the measuring batches have such a fault."""
        return 4 * self.mean < self.lost_tokens

    def first_beyond(self, distances: Sequence[float]) -> int | None:
        """Return the first row that is too far off, by itself or as one of many that are each a little so."""
        if np.mean(distances) <= 2 * self.mean:
            limit = 3 * self.largest
        else:
            limit = 2 * self.mean
        return next((row for row, found in enumerate(distances) if not found <= limit), None)


def distance(found: Floats, expected: Floats) -> float:
    """Return the standard deviation of the difference: a shift of all logits changes no probability."""
    finite = np.isfinite(expected)  # some models give -inf for the padding of their vocabulary
    if np.isnan(expected).any() or not np.array_equal(np.isfinite(found), finite):
        return np.inf
    return float(np.std(found[finite] - expected[finite]))


def measure(context: Context, prompt: list[int], tokens: list[int], serial: Floats, *, quantized: bool) -> Rounding:
    """Decode the serial run's tokens again in plain batches, with no verifier and nothing taken back."""
    fed = [prompt[-1], *tokens[:-1]]  # the tokens whose rows `serial` holds
    runs = [list(map(distance, _rows(context, prompt[:-1], fed, size), serial)) for size in _BATCH_SIZES]
    spread = float(np.std(serial[0][np.isfinite(serial[0])]))
    floor = spread * (_QUANTIZED_FLOOR if quantized else _FLOAT_FLOOR)

    kept = [row for row in range(len(fed)) if row % 4 != 3]
    start = [token for index, token in enumerate(prompt[:-1]) if index % 4 != 3]
    rows = _rows(context, start, [fed[row] for row in kept], _BATCH_SIZES[-1])
    lost = [distance(found, serial[row]) for row, found in zip(kept, rows, strict=True)]
    return Rounding(
        mean=max(floor, *(float(np.mean(run)) for run in runs)),
        largest=max(floor, *(max(run) for run in runs)),
        lost_tokens=float(np.mean(lost)),
    )


def _rows(context: Context, start: list[int], tokens: list[int], size: int) -> Iterator[Floats]:
    context.memory.clear()
    for first in range(0, len(start), context.n_batch):
        context.decode(start[first : first + context.n_batch])
    size = min(size, context.n_batch)
    for first in range(0, len(tokens), size):
        context.decode(Batch.of(tokens[first : first + size], all_outputs=True))
        yield from context.logits()
