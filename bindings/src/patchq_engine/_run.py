"""The engine's side of a generation: draft, verify and commit windows, for one sequence or for several at once."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from patchq_engine._ledger import shared_length
from patchq_engine._text import TextStream
from patchq_engine.batch import Batch, Row
from patchq_engine.context import Context
from patchq_engine.drafters import Drafter
from patchq_engine.errors import BusyError, ClosedError, ContextFullError, in_range
from patchq_engine.logprobs import Logprobs
from patchq_engine.sampler import Sampler
from patchq_engine.verifier import Counts, Verifier, submit_together

StopReason = Literal["end", "stop", "length", "context", "early"]

_NO_LIMIT = 2**63
_WORTH_A_COPY = 16  # tokens. With separate caches, to copy a sequence copies its whole cache


@dataclass(frozen=True)
class Piece:
    """A generated token, and the text that comes with it. Text that is held back comes with a later piece."""

    token: int
    text: str  # empty for a control token, and while the text ends in part of a character or of a stop string
    logprobs: Logprobs | None = None


class Run:
    """The pieces that one sequence has committed. `advance` adds to them, and `generate` describes the arguments."""

    def __init__(
        self,
        context: Context,
        prompt: Iterable[int],
        max_tokens: int | None,
        *,
        sampler: Sampler | None,
        drafter: Drafter | None,
        seq: int,
        stop: str | Iterable[str],
        logprobs: int | None,
        special: bool,
        windows: int = 1,
        n_past: int | None = None,
    ) -> None:
        model = context.model
        sampler = sampler or Sampler(model)
        max_tokens = in_range("max_tokens", _NO_LIMIT if max_tokens is None else max_tokens, 0, _NO_LIMIT)
        if logprobs is None:
            self._n_top = None
        else:
            self._n_top = in_range("logprobs", logprobs, 0, model.n_vocab)
        # A grammar matches a control token by its spelling, so the text follows the grammar only with that in it.
        self.stream = TextStream(model.vocab, stop, special or sampler._has_grammar)
        self._verifier = Verifier(context, prompt, sampler, seq=seq, windows=windows, n_past=n_past)
        self._drafter = drafter
        self._windows = windows
        self._history = self._verifier.history
        self._end = len(self._history) + max_tokens
        self._idle_thread: int | None = None  # the thread that advanced it last; None while one does
        self.context = context
        self.seq = seq
        self.pieces: list[Piece] = []
        self.counts = Counts()
        self.is_cancelled = False
        self.ending = self._lack_of_room()  # the stop reason, once no more will be committed

    @property
    def is_running(self) -> bool:
        return not self.ending and not self.is_cancelled

    @property
    def n_ready(self) -> int:
        """Count the pieces that are final. While text is held back the latest is not, as it may have to carry it."""
        if self.stream.held and not self.ending:
            return len(self.pieces) - 1
        return len(self.pieces)

    def end(self, reason: StopReason) -> None:
        """Commit no more, and give the last piece the text that was held back."""
        if self.pieces:
            self.pieces[-1] = replace(self.pieces[-1], text=self.pieces[-1].text + self.stream.rest())
        self.ending = reason

    def cancel(self) -> None:
        """Commit no more. Any thread may call this, as only the one that advanced the run touches the context."""
        self.is_cancelled = True
        if self._idle_thread == threading.get_ident() and self._verifier.in_flight:
            with suppress(BusyError):
                self.release()

    def release(self) -> None:
        """Leave in the sequence what was committed, and no guesses."""
        if self._verifier.in_flight and not self._verifier._handle.closed:
            self._verifier.rewind()
        self._verifier.close()

    def discard(self) -> None:
        """Empty the sequence. To advance the run is then an error."""
        self._verifier.discard()

    def _step(self) -> bool:
        """Commit one window. Returns False if the memory has no room for one."""
        self._fill_flight()
        if not self._verifier.in_flight:
            return False
        reason = self._commit()
        if reason:
            self.end(reason)
        return True

    def _commit(self) -> StopReason | None:
        window = self._verifier.in_flight[0]
        logits = None
        if self._n_top is not None:
            logits = self._verifier.logits(window)
        # Guesses past a stop string are not committed, as a recurrent state could not take them back.
        tokens = self._verifier.commit(window, self.stream.count_to_stop(window.tokens[1:]))
        self._history += tokens
        for row, token in enumerate(tokens):
            logprobs = None
            if logits is not None:
                logprobs = Logprobs.of(logits[row], token, self._n_top or 0)
            self.pieces.append(Piece(token, self.stream.add(token), logprobs))
        if self.stream.has_stopped:
            self._verifier.rewind()
        self.counts = self._verifier.counts
        if tokens[-1] in self.context.model.vocab.end_tokens:
            return "end"
        if self.stream.has_stopped:
            return "stop"
        return self._lack_of_room()

    def _lack_of_room(self) -> StopReason | None:
        if self._room() > 0:
            return None
        if len(self._history) >= self._end:
            return "length"
        return "context"

    def _room(self) -> int:
        """Count the rows that may still be evaluated. The last token needs no place in the context."""
        return min(self._end, self.context.n_ctx_seq + 1) - len(self._history)

    def _next_window(self, most_rows: int) -> list[int]:
        """Return the history's last token and guesses, or behind another window only guesses, if there are any."""
        ahead = [token for window in self._verifier.in_flight for token in window.tokens]
        known = []
        if not ahead:
            known = self._history[-1:]
        limit = min(self._room() - len(ahead), most_rows) - len(known)
        guesses: Iterable[int] = ()
        if self._drafter and limit:
            guesses = self._drafter(self._history + ahead[1:], limit)
        return known + list(itertools.islice(guesses, limit))

    def _fill_flight(self) -> None:
        while len(self._verifier.in_flight) < self._windows:
            window = self._next_window(self.context.n_batch)
            if not window:
                return
            try:
                self._verifier.submit(window)
            except ContextFullError:
                if not self._verifier.in_flight:
                    with suppress(ContextFullError):
                        self._verifier.submit(window[:1])
                return

    def _missing_rows(self) -> list[Row]:
        """Return what the sequence lacks before its next window. At first that is the prompt."""
        start = self.context.memory.next_position(self.seq)
        return [Row(token, self.seq) for token in self._history[start:-1]]


def advance(runs: Sequence[Run]) -> list[Run]:
    """Commit a window of each run, and return those that found no room in the memory. An error discards them all."""
    try:
        for run in runs:
            run._idle_thread = None
        running = [run for run in runs if run.is_running]
        if any(run._verifier._handle.closed for run in running):
            raise ClosedError("this generation has failed, or its context is closed, or another took its sequence")
        waiting = [run for run in running if not run._verifier.in_flight]
        if len(waiting) > 1:
            with suppress(ContextFullError):  # each then tries by itself
                _submit_in_one_batch(waiting)
        without_room = [run for run in running if not run._step()]
    except BaseException:
        for run in runs:
            run.discard()
        raise
    for run in runs:
        run._idle_thread = threading.get_ident()
    return without_room


def _submit_in_one_batch(runs: Sequence[Run]) -> None:
    # The engine computes sequences with separate caches at once only if they come in rising order.
    runs = sorted(runs, key=lambda run: run.seq)
    context = runs[0].context
    starting = [run for run in runs if run._missing_rows()]
    _share_beginnings(context, starting)
    _decode(context, [row for run in starting for row in run._missing_rows()])
    share = context.n_batch // len(runs)
    submit_together({run._verifier: run._next_window(share) for run in runs})


def _share_beginnings(context: Context, runs: Sequence[Run]) -> None:
    """Evaluate once what several prompts begin with, such as a system message, and copy it to the others."""
    groups = defaultdict(list)
    for run in runs:
        held = context.memory.tokens(run.seq)
        end = len(held) + _WORTH_A_COPY
        if None not in held and end < len(run._history):  # an unknown token may differ from its place in the prompt
            groups[tuple(run._history[:end])].append(run)
    for first, *others in groups.values():
        if others:
            size = min(shared_length(first._history[:-1], other._history[:-1]) for other in others)
            _decode(context, first._missing_rows()[: size - context.memory.next_position(first.seq)])
            for other in others:
                context.memory.copy(first.seq, other.seq)
            _share_beginnings(context, [first, *others])


def _decode(context: Context, rows: list[Row]) -> None:
    for start in range(0, len(rows), context.n_batch):
        context.decode(Batch(rows[start : start + context.n_batch]))
