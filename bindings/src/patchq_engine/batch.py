"""The input of a decode or an encode. A batch is plain data, and belongs to no context."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from patchq_engine.errors import InputError


@dataclass(frozen=True, eq=False)
class Row:
    """A token, an embedding, or for an EAGLE3 drafter both. With no `pos`, it continues its sequence."""

    token: int | None = None
    seq: int = 0
    pos: int | None = None
    output: bool = False
    embedding: NDArray[np.float32] | None = None


@dataclass
class Batch:
    """The rows that one call of `decode` or `encode` evaluates."""

    rows: list[Row] = field(default_factory=list)

    @classmethod
    def of(cls, tokens: Iterable[int], *, seq: int = 0, all_outputs: bool = False) -> Self:
        """Make a batch of one sequence's next tokens. The last is an output."""
        tokens = list(map(operator.index, tokens))
        return cls([Row(token, seq, None, all_outputs or i == len(tokens)) for i, token in enumerate(tokens, 1)])

    def add(
        self,
        token: int | None = None,
        seq: int = 0,
        pos: int | None = None,
        output: bool = False,
        embedding: ArrayLike | None = None,
    ) -> int:
        """Append a row and return its index, by which its outputs are read."""
        if token is None and embedding is None:
            raise InputError("a row needs a token or an embedding")
        self.rows.append(Row(token, seq, pos, output, None if embedding is None else np.array(embedding, np.float32)))
        return len(self.rows) - 1

    def __len__(self) -> int:
        return len(self.rows)
