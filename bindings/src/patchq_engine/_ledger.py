"""Which tokens each sequence of a context holds. The engine tells only how many."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from patchq_engine.raw import lib

Held = list[int | None]  # by position; None is an embedding, or a token that is not known


def shared_length(a: Sequence[int | None], b: Sequence[int | None]) -> int:
    """Return the length of the common prefix."""
    size = min(len(a), len(b))
    if a[:size] == b[:size]:
        return size
    return next((i for i in range(size) if a[i] != b[i]), size)


def first_conflict(held: Held, tokens: Sequence[int]) -> int | None:
    """Return the first position at which a known token is not the given one."""
    for position in range(shared_length(held, tokens), min(len(held), len(tokens))):
        if held[position] not in (None, tokens[position]):
            return position
    return None


class Ledger:
    """A record for each sequence. The caller holds the context's lock.

    A record is cut to the memory's length whenever it is read. So only calls that add to a sequence have to report
    here, and they may do so before they know how much of it the engine keeps.
    """

    def __init__(self, context: Any) -> None:
        self._memory = lib.llama_get_memory(context)
        self._records: defaultdict[int, Held] = defaultdict(list)
        self.is_trusted = True

    def held(self, seq: int) -> Held:
        """Return the sequence's record itself, not a copy."""
        record = []
        if self.is_trusted:
            record = self._records[seq]
        size = lib.llama_memory_seq_pos_max(self._memory, seq) + 1
        del record[size:]
        record += [None] * (size - len(record))
        return record

    def replace(self, seq: int, tokens: Sequence[int | None]) -> None:
        self._records[seq] = list(tokens)

    def expect(self, rows: Sequence[tuple[int, int, int | None]]) -> None:
        """Note the sequence, position and token of each row that is about to be decoded."""
        records = {seq: self.held(seq) for seq in {row[0] for row in rows}}
        for seq, position, token in rows:
            record = records[seq]
            if position == len(record):
                record.append(token)
            elif position < len(record):
                record[position] = None

    def distrust(self) -> None:
        """Treat every token as unknown from now on, as the raw layer can change the memory unseen."""
        self.is_trusted = False
