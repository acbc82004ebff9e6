"""llama-verify.h: extend a sequence by windows of guesses, with the tokens that serial decoding would pick."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from patchq_engine._handle import Handle, Native
from patchq_engine._ledger import first_conflict, shared_length
from patchq_engine._log import because, engine_call
from patchq_engine._outputs import Floats
from patchq_engine._scoped import scoped
from patchq_engine.batch import Row
from patchq_engine.context import Context
from patchq_engine.errors import (
    INT32_MAX,
    AbortedError,
    ContextFullError,
    DecodeError,
    EngineError,
    HistoryError,
    InputError,
    OutputError,
    SamplerError,
    in_range,
)
from patchq_engine.raw import ffi
from patchq_engine.raw import lib as llama
from patchq_engine.sampler import Sampler

try:
    from patchq_engine._verify import lib
except ModuleNotFoundError:  # built without the verifier's patch
    lib = cast(Any, None)


@dataclass(frozen=True)
class Counts:
    """How many tokens were guessed, how many guesses were right, and how many tokens were evaluated again."""

    drafted: int = 0  # submitted tokens that were guesses
    accepted: int = 0  # guesses that were right
    replayed: int = 0  # tokens evaluated again to restore a recurrent state


@dataclass(frozen=True, eq=False)
class Window:
    """Tokens that were submitted together, and wait to be committed."""

    id: int
    tokens: tuple[int, ...]


class Verifier(Native):
    """The history of one sequence: `prompt`, and the tokens decided since.

    The memory holds all of the history but its last token, which opens the next window. A call that raises leaves the
    history, the sampler and the windows as they were. A sequence has one verifier: a new one closes the one before.

    Args:
        sampler: A new one, which is cloned. With none, the verifier computes no logits and can only `record`.
        windows: How many windows may be in flight at once.
        n_past: How many of the prompt's tokens the sequence holds already; None compares them. Anything else in it is
            removed. It is an error if the sequence is known to hold other tokens.
    """

    def __init__(
        self,
        context: Context,
        prompt: Iterable[int],
        sampler: Sampler | None = None,
        *,
        seq: int = 0,
        windows: int = 1,
        n_past: int | None = 0,
    ) -> None:
        if lib is None:
            raise EngineError("this engine was built without the verifier's patch")
        model = context.model
        tokens = context.model.vocab.checked(prompt)
        if model.has_encoder:
            raise InputError(f"this {model.architecture} model cannot generate from tokens alone")
        if not tokens:
            raise InputError("the prompt has no tokens")
        if len(tokens) > context.n_ctx_seq:
            raise ContextFullError(f"the prompt has {len(tokens)} tokens, and the context holds {context.n_ctx_seq}", 1)
        n_past = _reusable(context.memory.tokens(seq), tokens, n_past)
        self.context = context
        self._seq = seq
        self._samples = False
        self._flight: list[Window] = []
        self._expected = tokens[:n_past]  # the sequence holds these, or the first of them
        self._is_stale = False  # whether Ctrl-C came between a native call and `_read_back`
        if sampler:
            self._check(sampler)
        with context._handle.use() as pointer, engine_call() as errors:
            native = lib.llama_verifier_init(pointer, [seq, in_range("windows", windows, 1, INT32_MAX)])
            if not native:
                raise InputError(f"this context cannot have a verifier:{because(errors)}")
            self._handle = Handle("verifier", native, lib.llama_verifier_free, context._handle)
            earlier = context._verifiers.get(seq)
            if earlier:
                earlier.close()
            context._verifiers[seq] = self._handle
        self._call(lib.llama_verifier_begin, tokens, len(tokens), n_past)
        if sampler:
            self.set_sampler(sampler)

    def _check(self, sampler: Sampler) -> None:
        self.context._require_logits()
        if sampler.model is not self.context.model:
            raise InputError("the sampler is for another model")
        if sampler.n_accepted:
            raise HistoryError(f"the sampler has accepted {sampler.n_accepted} tokens already; give a new one")

    def set_sampler(self, sampler: Sampler) -> None:
        """Go on with a clone of a new sampler, which is first shown the history. Needed after a rewind."""
        self._check(sampler)
        with sampler._handle.use() as (chain, grammar):
            self._call(lib.llama_verifier_set_sampler, chain, grammar)
        self._samples = True

    def submit(self, tokens: Iterable[int]) -> Window:
        """Evaluate a window: the history's last token and any guesses, or behind another window, guesses alone.

        Until the next call, the context's readers give this window's outputs.
        """
        return submit_together({self: tokens})[0]

    def commit(self, window: Window, limit: int | None = None) -> list[int]:
        """Sample the oldest window, to its first wrong guess, the end of generation or `limit`: at least one token."""
        out = ffi.new("llama_token[]", len(window.tokens))
        if limit is None:
            limit = len(out)
        else:
            limit = min(in_range("the limit", limit, 1, INT32_MAX), len(out))
        return list(out[0 : self._call(lib.llama_verifier_commit, self._id(window), out, limit)])

    def record(self, window: Window, tokens: Iterable[int]) -> None:
        """Commit the oldest window with the tokens that another stage decided."""
        ids = self.context.model.vocab.checked(tokens)
        self._call(lib.llama_verifier_record, self._id(window), ids, len(ids))

    def rewind(self, count: int = 0) -> None:
        """Cancel the windows in flight, and take `count` tokens off the history."""
        self._call(lib.llama_verifier_rewind, in_range("the count", count, 0, INT32_MAX))

    def logits(self, window: Window) -> Floats:
        """Return a copy of the logits that the window's rows will be sampled from."""
        shape = len(window.tokens), self.context.model.n_vocab
        number = self._id(window)
        with self._use() as verifier:
            pointer = lib.llama_verifier_get_logits(verifier, number)
            if not pointer:
                raise OutputError("this window is not in flight, or was submitted without a sampler")
            return np.frombuffer(ffi.buffer(pointer, 4 * shape[0] * shape[1]), np.float32).reshape(shape).copy()

    @property
    def in_flight(self) -> list[Window]:
        """The windows that wait, oldest first. One behind a wrong guess is cancelled, and leaves this list."""
        if self._is_stale:
            with _locked([self]):
                pass
        return list(self._flight)

    @property
    def history(self) -> list[int]:
        with self._use() as verifier:
            return _history(verifier)

    @property
    def counts(self) -> Counts:
        with self._use() as verifier:
            counts = lib.llama_verifier_get_counts(verifier)
            return Counts(counts.n_drafted, counts.n_accepted, counts.n_replayed)

    def _id(self, window: Window) -> int:
        """Return a window's number, or -1 if it is not in flight here: another verifier's may have the same."""
        if window in self.in_flight:
            return window.id
        return -1

    @scoped
    def _use(self) -> Generator[Any, None, None]:
        """Hold the verifier. Its context's lock guards it, so that one lock can hold several verifiers."""
        with self.context._handle.use():
            yield self.raw

    def _before_call(self, verifier: Any, context: Any) -> None:
        """Empty the sequence if another call has replaced its tokens, and treat them as unknown during this one."""
        if self._is_stale:
            self._read_back(verifier)
        ledger = self.context._ledger
        if first_conflict(ledger.held(self._seq), self._expected) is not None:
            llama.llama_memory_seq_rm(llama.llama_get_memory(context), self._seq, -1, -1)
        ledger.replace(self._seq, [])
        self._is_stale = True

    def _after_call(self, verifier: Any) -> None:
        self._read_back(verifier)
        self.context._ledger.replace(self._seq, self._expected)

    def _read_back(self, verifier: Any) -> None:
        """Bring the list of windows and the expected tokens in step with the native verifier."""
        if lib.llama_verifier_n_in_flight(verifier) > len(self._flight):  # Ctrl-C came before the last one was noted
            lib.llama_verifier_rewind(verifier, 0)
        del self._flight[: len(self._flight) - lib.llama_verifier_n_in_flight(verifier)]
        self._expected = _history(verifier)[:-1] + [token for window in self._flight for token in window.tokens]
        self._is_stale = False

    def _call(self, function: Any, *arguments: Any) -> int:
        with _locked([self]) as (verifier,):
            return _checked(function, verifier, *arguments)

    def close(self) -> None:
        if not self._handle.closed:
            with self.context._handle.use():
                self._handle.close()

    def discard(self) -> None:
        """Close, and empty the sequence unless another verifier has taken it. Unlike `rewind`, this never replays."""
        if not self._handle.closed:
            self.close()
            self.context.memory.truncate(self._seq)


def submit_together(windows: Mapping[Verifier, Iterable[int]]) -> list[Window]:
    """Evaluate a window for each of one context's verifiers, in one batch. If that fails, none has a new window."""
    verifiers = list(windows)
    if len({verifier.context for verifier in verifiers}) != 1:
        raise InputError("windows that are submitted together must be of one context")
    context = verifiers[0].context
    lists = [context.model.vocab.checked(tokens) for tokens in windows.values()]
    rows = []
    most = context.model.max_positions
    for verifier, tokens in zip(verifiers, lists, strict=True):
        if most is not None and len(verifier._expected) + len(tokens) > most:
            raise ContextFullError(f"this {context.model.architecture} model takes at most {most} tokens", 1)
        rows += [Row(token, verifier._seq, output=verifier._samples) for token in tokens]

    ids = ffi.new("int32_t[]", len(lists))
    sizes = [len(tokens) for tokens in lists]
    with _locked(verifiers, rows) as pointers:
        _checked(lib.llama_verifier_submit_many, pointers, len(lists), [row.token for row in rows], sizes, ids)
        for verifier, number, tokens in zip(verifiers, ids, lists, strict=True):
            verifier._flight.append(Window(number, tuple(tokens)))
    return [verifier._flight[-1] for verifier in verifiers]


@scoped
def _locked(verifiers: Sequence[Verifier], rows: Sequence[Row] = ()) -> Generator[list[Any], None, None]:
    """Hold the verifiers and their context for a native call, which decodes `rows` last if they are given."""
    with verifiers[0].context._lent(rows) as context:
        pointers = [verifier.raw for verifier in verifiers]
        for verifier, pointer in zip(verifiers, pointers, strict=True):
            verifier._before_call(pointer, context)
        try:
            yield pointers
        finally:
            for verifier, pointer in zip(verifiers, pointers, strict=True):
                verifier._after_call(pointer)


def _reusable(held: list[int | None], prompt: list[int], n_past: int | None) -> int:
    """Count the prompt's tokens that need not be evaluated. Its last one always is, for its logits."""
    if n_past is None:
        return shared_length(held, prompt[:-1])
    n_past = in_range("n_past", n_past, 0, min(len(prompt) - 1, len(held)))
    position = first_conflict(held, prompt[:n_past])
    if position is not None:
        raise InputError(
            f"n_past is {n_past}, but at position {position} the sequence holds token {held[position]} and the "
            f"prompt has {prompt[position]}; leave n_past out to reuse what they share"
        )
    return n_past


def _history(verifier: Any) -> list[int]:
    size = ffi.new("int32_t *")
    tokens = lib.llama_verifier_get_history(verifier, size)
    if not size[0]:
        return []
    return list(ffi.unpack(tokens, size[0]))


def _checked(function: Any, *arguments: Any) -> int:
    with engine_call() as errors:
        result: int = function(*arguments)
    if result < 0:
        raise _error(result, "".join(errors[-1:]).partition(": ")[2])
    return result


def _error(code: int, message: str) -> EngineError:
    return {
        lib.LLAMA_VERIFIER_ERROR_INPUT: InputError(message),
        lib.LLAMA_VERIFIER_ERROR_WINDOW: InputError(message),
        lib.LLAMA_VERIFIER_ERROR_UNDERFLOW: HistoryError(f"underflow: {message}"),
        lib.LLAMA_VERIFIER_ERROR_MISMATCH: HistoryError(f"mismatch: {message}"),
        lib.LLAMA_VERIFIER_ERROR_SAMPLER: SamplerError(message),
        lib.LLAMA_VERIFIER_ERROR_FULL: ContextFullError(message, 1),
        lib.LLAMA_VERIFIER_ERROR_ABORTED: AbortedError(message, 2),
    }.get(code, DecodeError(message, -3))
