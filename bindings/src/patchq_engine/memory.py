"""A context's memory of its sequences: the KV cache, and the recurrent state where the model has one."""

from patchq_engine._handle import Handle
from patchq_engine.errors import INT32_MAX, in_range
from patchq_engine.raw import lib


class Memory:
    def __init__(self, handle: Handle, n_seq_max: int) -> None:
        self._handle = handle
        self._last_seq = n_seq_max - 1

    def next_position(self, seq: int = 0) -> int:
        """Where the sequence's next token goes; 0 if it is empty."""
        with self._handle.use() as context:
            return int(lib.llama_memory_seq_pos_max(lib.llama_get_memory(context), self._seq(seq))) + 1

    def truncate(self, seq: int, position: int = 0) -> bool:
        """Forget a sequence from `position` on. False if a recurrent state cannot go back so far."""
        with self._handle.use() as context:
            start = in_range("the position", position, 0, INT32_MAX)
            return bool(lib.llama_memory_seq_rm(lib.llama_get_memory(context), self._seq(seq), start, -1))

    def clear(self) -> None:
        with self._handle.use() as context:
            lib.llama_memory_clear(lib.llama_get_memory(context), True)

    def _seq(self, seq: int) -> int:
        return in_range("the sequence", seq, 0, self._last_seq)
