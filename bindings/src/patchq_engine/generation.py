"""Stream tokens from a prompt, with or without a drafter. The tokens are the same either way."""

import itertools
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, Self

from patchq_engine._text import TextStream
from patchq_engine.context import Context
from patchq_engine.drafters import Drafter
from patchq_engine.errors import ContextFullError, in_range
from patchq_engine.logprobs import Logprobs
from patchq_engine.sampler import Sampler
from patchq_engine.verifier import Counts, Verifier

StopReason = Literal["end", "stop", "length", "context", "early"]

_NO_LIMIT = 2**63


@dataclass(frozen=True)
class Piece:
    token: int
    text: str  # empty for a control token, and while the text ends in part of a character or of a stop string
    logprobs: Logprobs | None = None


class Generation(Iterator[Piece]):
    """What `generate` returns. Its attributes grow as it is iterated.

    Attributes:
        logprobs: One for each of `tokens`, if they were asked for.
        stop_reason: "end" after an end-of-generation token, which is the last of `tokens`; "stop" after a stop string,
            which is not in `text`; "length" after `max_tokens`; "context" when the context is full; "early" after
            `stop()`; None until then.
    """

    def __init__(
        self,
        verifier: Verifier,
        max_tokens: int,
        drafter: Drafter | None,
        windows: int,
        stream: TextStream | None = None,
        n_top: int | None = None,
    ) -> None:
        self.tokens: list[int] = []
        self.text = ""
        self.logprobs: list[Logprobs] = []
        self.stop_reason: StopReason | None = None
        self.counts = Counts()
        self._verifier = verifier
        self._context = verifier.context
        self._drafter = drafter
        self._windows = windows
        self._stream = stream or TextStream(verifier.context.model.vocab, (), special=False)
        self._n_top = n_top
        self._history = verifier.history
        self._end = len(self._history) + max_tokens
        self._ready: deque[Piece] = deque()  # committed, and not yet handed out
        self._ending = self._lack_of_room()  # the stop reason, once no more will be committed
        self._pieces = self._run()

    def __next__(self) -> Piece:
        return next(self._pieces)

    def finish(self) -> Self:
        """Run to the end."""
        for _ in self:
            pass
        return self

    def stop(self) -> None:
        """Stop early, and keep in the sequence what was committed, for a later `generate` to reuse."""
        if self._verifier._handle.closed:
            return
        if self.stop_reason is None:
            self.stop_reason, self.text = "early", self._stream.whole(self.tokens)
        self._hand_out_no_more()
        self._verifier.rewind()
        self._verifier.close()

    def close(self) -> None:
        """Stop early. The sequence is then left empty, as it is after an error."""
        self._hand_out_no_more()
        self._verifier.discard()

    def _hand_out_no_more(self) -> None:
        self._pieces.close()
        self._ready.clear()
        self._ending = "early"

    def _run(self) -> Generator[Piece, None, None]:
        while self._ready or not self._ending:
            if not self._has_piece():
                self._step()
                continue
            piece = self._ready.popleft()
            self.tokens.append(piece.token)
            self.text += piece.text
            if piece.logprobs:
                self.logprobs.append(piece.logprobs)
            if not self._ready:
                self.stop_reason = self._ending
            yield piece
        self.stop_reason = self._ending
        self._verifier.close()

    def _has_piece(self) -> bool:
        """Whether a piece is ready. While text is held back so is the latest piece, which may have to carry it."""
        return len(self._ready) > (1 if self._stream.held and not self._ending else 0)

    def _step(self) -> None:
        """Commit one window."""
        try:
            self._fill_flight()
            # With no window, other sequences have taken the room.
            self._ending = self._commit() if self._verifier.in_flight else "context"
        except BaseException:
            self._verifier.discard()
            raise
        if self._ending and self._ready:
            self._ready[-1] = replace(self._ready[-1], text=self._ready[-1].text + self._stream.rest())

    def _commit(self) -> StopReason | None:
        window = self._verifier.in_flight[0]
        logits = None if self._n_top is None else self._verifier.logits(window)
        # Guesses past a stop string are not committed, as a recurrent state could not take them back.
        tokens = self._verifier.commit(window, self._stream.count_to_stop(window.tokens[1:]))
        self._history += tokens
        for row, token in enumerate(tokens):
            logprobs = None if logits is None else Logprobs.of(logits[row], token, self._n_top or 0)
            self._ready.append(Piece(token, self._stream.add(token), logprobs))
        if self._stream.has_stopped:
            self._verifier.rewind()
        self.counts = self._verifier.counts
        if tokens[-1] in self._context.model.vocab.end_tokens:
            return "end"
        return "stop" if self._stream.has_stopped else self._lack_of_room()

    def _lack_of_room(self) -> StopReason | None:
        if self._room() > 0:
            return None
        return "length" if len(self._history) >= self._end else "context"

    def _room(self) -> int:
        """Count the rows that may still be evaluated. The last token needs no place in the context."""
        return min(self._end, self._context.n_ctx_seq + 1) - len(self._history)

    def _next_window(self, most_rows: int) -> list[int]:
        """Return the history's last token and guesses, or behind another window only guesses, if there are any."""
        ahead = [token for window in self._verifier.in_flight for token in window.tokens]
        known = [] if ahead else self._history[-1:]
        limit = min(self._room() - len(ahead), most_rows) - len(known)
        guesses: Iterable[int] = self._drafter(self._history + ahead[1:], limit) if self._drafter and limit else ()
        return known + list(itertools.islice(guesses, limit))

    def _fill_flight(self) -> None:
        while len(self._verifier.in_flight) < self._windows:
            window = self._next_window(self._context.n_batch)
            if not window:
                return
            try:
                self._verifier.submit(window)
            except ContextFullError:
                if not self._verifier.in_flight:
                    with suppress(ContextFullError):
                        self._verifier.submit(window[:1])
                return


def generate(
    context: Context,
    prompt: str | Iterable[int],
    max_tokens: int | None = None,
    *,
    sampler: Sampler | None = None,
    drafter: Drafter | None = None,
    windows: int = 1,
    seq: int = 0,
    n_past: int | None = None,
    stop: str | Iterable[str] = (),
    logprobs: int | None = None,
    special: bool = False,
) -> Generation:
    """Continue `prompt`. Bad arguments raise here; the model runs as the result is iterated.

    Args:
        max_tokens: With None, it goes on until the model ends or the context is full.
        sampler: The default is greedy. It is cloned, so the same one gives the same tokens again.
        drafter: Guesses tokens, to be checked several at a time.
        windows: How many windows of guesses are evaluated before the first is sampled.
        seq: The sequence to use. At the end it holds the prompt and all of the tokens but the last.
        n_past: How many of the prompt's tokens it holds already; the default is to compare them. Anything else in it
            is removed. It is an error if the sequence is known to hold other tokens.
        stop: The new text ends before the first of these that appears in it.
        logprobs: Give each token's log-probability, with this many of the likeliest tokens.
        special: Write control tokens into the text, other than the one that ends it.
    """
    model = context.model
    max_tokens = _NO_LIMIT if max_tokens is None else in_range("max_tokens", max_tokens, 0, _NO_LIMIT)
    n_top = None if logprobs is None else in_range("logprobs", logprobs, 0, model.n_vocab)
    stream = TextStream(model.vocab, stop, special)
    tokens = model.vocab.tokenize(prompt) if isinstance(prompt, str) else prompt
    verifier = Verifier(context, tokens, sampler or Sampler(model), seq=seq, windows=windows, n_past=n_past)
    return Generation(verifier, max_tokens, drafter, windows, stream, n_top)
