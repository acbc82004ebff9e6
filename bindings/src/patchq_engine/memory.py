"""A context's memory of its sequences: the KV cache, and the recurrent state where the model has one."""

from typing import Any

from patchq_engine import _state
from patchq_engine._handle import Handle
from patchq_engine._ledger import Ledger
from patchq_engine._log import because, engine_call
from patchq_engine.errors import INT32_MAX, InputError, in_range
from patchq_engine.raw import ffi, lib


class Memory:
    """What a context's sequences hold. It is `context.memory`."""

    def __init__(self, handle: Handle, ledger: Ledger, n_seq_max: int, sliding_window: int) -> None:
        self._handle = handle
        self._ledger = ledger
        self._last_seq = n_seq_max - 1
        self._sliding_window = sliding_window

    def next_position(self, seq: int = 0) -> int:
        """Return the position of the sequence's next token, which is 0 if it is empty."""
        with self._handle.use() as context:
            return int(lib.llama_memory_seq_pos_max(lib.llama_get_memory(context), self._seq(seq))) + 1

    def tokens(self, seq: int = 0) -> list[int | None]:
        """Return what the sequence holds at each position. None is an embedding, or a token that is not known.

        Once `Context.raw` has been read, no token is known.
        """
        with self._handle.use():
            return list(self._ledger.held(self._seq(seq)))

    def truncate(self, seq: int | None, position: int = 0) -> bool:
        """Forget a sequence, or with None all, from `position` on.

        Returns False, and changes nothing, if a recurrent state or a sliding window cannot go back there.
        """
        with self._handle.use() as context:
            memory = lib.llama_get_memory(context)
            start = in_range("the position", position, 0, INT32_MAX)
            if seq is None:
                which = -1
                affected = list(range(self._last_seq + 1))
            else:
                which = self._seq(seq)
                affected = [which]
            if any(self._window_has_moved_on(memory, each, start) for each in affected):
                return False
            return bool(lib.llama_memory_seq_rm(memory, which, start, -1))

    def _window_has_moved_on(self, memory: Any, seq: int, position: int) -> bool:
        """Whether a token at `position` would attend to one that has left the cache. The engine does not check that."""
        if not self._sliding_window or not 0 < position <= lib.llama_memory_seq_pos_max(memory, seq):
            return False
        first_kept: int = lib.llama_memory_seq_pos_min(memory, seq)
        needed = max(self._sliding_window - 1, 1)  # with no token left, the sequence would look empty
        return first_kept > max(0, position - needed)

    def copy(self, source: int, target: int) -> None:
        """Make `target` a copy of `source`, in place of whatever it held."""
        with self._handle.use() as context:
            if self._seq(source) != self._seq(target):
                lib.llama_memory_seq_rm(lib.llama_get_memory(context), target, -1, -1)
                self._ledger.replace(target, self._ledger.held(source))
                lib.llama_memory_seq_cp(lib.llama_get_memory(context), source, target, -1, -1)

    def clear(self) -> None:
        """Forget every sequence."""
        with self._handle.use() as context:
            lib.llama_memory_clear(lib.llama_get_memory(context), True)

    def save(self, seq: int = 0) -> bytes:
        """Return the sequence's state, which names the weights, adapters, RoPE and cache types that it is for."""
        with self._handle.use() as context:
            return _state.pack(self._ledger.held(self._seq(seq)), _get_state(context, seq))

    def load(self, state: bytes, seq: int = 0) -> None:
        """Replace a sequence by a saved one. If that fails, the sequence stays as it was."""
        tokens, data = _state.unpack(state)
        with self._handle.use() as context, engine_call() as errors:
            tokens_before = self._ledger.held(self._seq(seq))
            before = _get_state(context, seq)
            self._ledger.replace(seq, [])
            if not lib.patchq_set_state(context, data, len(data), seq, 0):
                lib.patchq_set_state(context, before, len(before), seq, 0)
                self._ledger.replace(seq, tokens_before)
                raise InputError(f"the state does not fit this context or model:{because(errors)}")
            self._ledger.replace(seq, tokens)

    def _checkpoint(self, seq: int) -> bytes:
        """Return the part of a sequence's state that `truncate` cannot take back."""
        with self._handle.use() as context:
            return _get_state(context, seq, lib.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY)

    def _restore(self, seq: int, position: int, checkpoint: bytes) -> None:
        """Go back to a checkpoint that was taken at `position`, or failing that to the start."""
        with self._handle.use() as context:
            memory = lib.llama_get_memory(context)
            flags = lib.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY
            kept = 0
            try:
                if lib.patchq_set_state(context, checkpoint, len(checkpoint), seq, flags):
                    kept = position
            finally:  # also after Ctrl-C, or the cache would keep tokens that the sequence no longer counts
                if not lib.llama_memory_seq_rm(memory, seq, kept, -1):
                    lib.llama_memory_seq_rm(memory, seq, 0, -1)

    def _seq(self, seq: int) -> int:
        return in_range("the sequence", seq, 0, self._last_seq)


def _get_state(context: Any, seq: int, flags: int = 0) -> bytes:
    buffer = ffi.new("uint8_t[]", lib.llama_state_seq_get_size_ext(context, seq, flags))
    return bytes(ffi.buffer(buffer, lib.llama_state_seq_get_data_ext(context, buffer, len(buffer), seq, flags)))
