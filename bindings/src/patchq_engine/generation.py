"""Stream tokens from a prompt, with or without a drafter. The tokens are the same either way."""

import codecs
import itertools
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Self

from patchq_engine.context import Context
from patchq_engine.drafters import Drafter
from patchq_engine.errors import ContextFullError, in_range
from patchq_engine.sampler import Sampler
from patchq_engine.verifier import Counts, Verifier

StopReason = Literal["end", "length", "context"]


@dataclass(frozen=True)
class Piece:
    token: int
    text: str  # empty while a character is incomplete, and for a control token


class Generation(Iterator[Piece]):
    """What `generate` returns. Its attributes grow as it is iterated.

    Attributes:
        stop_reason: "end" after an end-of-generation token, which is the last of `tokens`; "length" after `max_tokens`;
            "context" when the context is full; None until then.
    """

    def __init__(self, verifier: Verifier, max_tokens: int, drafter: Drafter | None, windows: int) -> None:
        self.tokens: list[int] = []
        self.text = ""
        self.stop_reason: StopReason | None = None
        self.counts = Counts()
        self._verifier = verifier
        self._context = verifier.context
        self._drafter = drafter
        self._windows = windows
        self._history = verifier.history
        self._end = len(self._history) + max_tokens
        self._pieces = self._run()

    def __next__(self) -> Piece:
        return next(self._pieces)

    def finish(self) -> Self:
        """Run to the end."""
        for _ in self:
            pass
        return self

    def close(self) -> None:
        """Stop early. The sequence is then left empty, as it is after an error."""
        self._pieces.close()
        self._verifier.discard()

    def _run(self) -> Generator[Piece, None, None]:
        vocab, decoder = self._context.model.vocab, codecs.getincrementaldecoder("utf-8")("replace")
        while True:
            try:
                tokens = self._step()
            except BaseException:
                self._verifier.discard()
                raise
            if not tokens:
                self._verifier.close()
                return
            for index, token in enumerate(tokens, 1):
                is_last = index == len(tokens) and self.stop_reason is not None
                text = decoder.decode(b"" if token in vocab.end_tokens else vocab.piece(token), is_last)
                self.tokens.append(token)
                self.text += text
                yield Piece(token, text)

    def _step(self) -> list[int]:
        """The tokens of one commit; none once there is a reason to stop."""
        if self.stop_reason or self._stops():
            return []
        self._fill_flight()
        if not (flight := self._verifier.in_flight):  # other sequences have taken the room
            self.stop_reason = "context"
            return []
        tokens = self._verifier.commit(flight[0])
        self._history += tokens
        self.counts = self._verifier.counts
        if tokens[-1] in self._context.model.vocab.end_tokens:
            self.stop_reason = "end"
        else:
            self._stops()
        return tokens

    def _stops(self) -> bool:
        if self._room() <= 0:
            self.stop_reason = "length" if len(self._history) >= self._end else "context"
        return self.stop_reason is not None

    def _room(self) -> int:
        """How many more rows may be evaluated, each for one token. The last token needs no place in the context."""
        return min(self._end, self._context.n_ctx_seq + 1) - len(self._history)

    def _fill_flight(self) -> None:
        while len(flight := self._verifier.in_flight) < self._windows:
            ahead = [token for window in flight for token in window.tokens]
            known = [] if flight else self._history[-1:]
            limit = min(self._room() - len(ahead), self._context.n_batch) - len(known)
            guesses: Iterable[int] = self._drafter(self._history + ahead[1:], limit) if self._drafter and limit else ()
            if not (window := known + list(itertools.islice(guesses, limit))):
                return
            try:
                self._verifier.submit(window)
            except ContextFullError:
                if known:
                    with suppress(ContextFullError):
                        self._verifier.submit(known)
                return


def generate(
    context: Context,
    prompt: str | Iterable[int],
    max_tokens: int,
    *,
    sampler: Sampler | None = None,
    drafter: Drafter | None = None,
    windows: int = 1,
    seq: int = 0,
    n_past: int = 0,
) -> Generation:
    """Continue `prompt`. Bad arguments raise here; the model runs as the result is iterated.

    Args:
        sampler: The default is greedy. It is cloned, so the same one gives the same tokens again.
        drafter: Guesses tokens, to be checked several at a time.
        windows: How many windows of guesses are evaluated before the first is sampled.
        seq: The sequence to use. At the end it holds the prompt and all of the tokens but the last.
        n_past: How many of the prompt's tokens it holds already. Anything else in it is removed.
    """
    in_range("max_tokens", max_tokens, 0, 2**63)
    tokens = context.model.vocab.tokenize(prompt) if isinstance(prompt, str) else prompt
    verifier = Verifier(context, tokens, sampler or Sampler(context.model), seq=seq, windows=windows, n_past=n_past)
    return Generation(verifier, max_tokens, drafter, windows)
