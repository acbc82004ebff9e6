"""How likely the model found a token, and what else it considered."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from patchq_engine._outputs import Floats


@dataclass(frozen=True)
class Logprobs:
    """Natural logarithms of the model's own probabilities, before any stage or grammar."""

    chosen: float
    top: dict[int, float]  # by token, the likeliest first

    @classmethod
    def of(cls, logits: Floats, token: int, count: int) -> Self:
        """Compute them from one row of logits, for `token` and the `count` likeliest tokens."""
        values = logits.astype(np.float64) - logits.max()
        values -= np.log(np.exp(values).sum())
        best = []
        if count:
            best = np.argpartition(-values, count - 1)[:count].tolist()
        best.sort(key=lambda other: (-values[other], other))
        return cls(float(values[token]), {other: float(values[other]) for other in best})
