"""Stream tokens from a prompt, with or without a drafter. The tokens are the same either way."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from patchq_engine._run import Piece, Run, StopReason, advance
from patchq_engine.context import Context
from patchq_engine.drafters import Drafter
from patchq_engine.errors import InputError
from patchq_engine.logprobs import Logprobs
from patchq_engine.sampler import Sampler
from patchq_engine.verifier import Counts


class Generation(Iterator[Piece]):
    """What `generate` returns. Its attributes grow as it is iterated.

    Attributes:
        text: The texts of the pieces so far, joined.
        logprobs: One for each of `tokens`, if they were asked for.
        stop_reason: "end" after an end-of-generation token, which is the last of `tokens`; "stop" after a stop string,
            which is not in `text`; "length" after `max_tokens`; "context" when the context is full; "early" after
            `stop()`; None until then.
    """

    def __init__(self, run: Run) -> None:
        self.tokens: list[int] = []
        self.text = ""
        self.logprobs: list[Logprobs] = []
        self.stop_reason: StopReason | None = None
        self._run = run
        self._lock = threading.RLock()  # for the attributes above. It is never held while the model runs

    @property
    def counts(self) -> Counts:
        return self._run.counts

    def __next__(self) -> Piece:
        while True:
            piece = self._take_piece()
            if piece:
                return piece
            if not self._run.is_running:
                self._run.release()
                raise StopIteration
            try:
                _step([self._run])
            except StopIteration as error:  # it would pass for the generation's end
                raise RuntimeError("the drafter raised StopIteration") from error

    def finish(self) -> Self:
        """Run to the end."""
        for _ in self:
            pass
        return self

    def stop(self) -> None:
        """Stop early, and keep in the sequence what was committed, for a later `generate` to reuse.

        Any thread may call this, and it does not wait. One that is iterating ends after the model's current pass.
        """
        with self._lock:
            if self.stop_reason or self._run.is_cancelled:
                return
            self.stop_reason = "early"
        self._run.cancel()

    def close(self) -> None:
        """Stop early. The sequence is then left empty, as it is after an error."""
        if not self.stop_reason:
            self._run.is_cancelled = True
            self._run.discard()

    def _take_piece(self) -> Piece | None:
        """Add the next piece to the attributes and return it, if one is ready."""
        run = self._run
        with self._lock:
            n_left = run.n_ready - len(self.tokens)
            piece = None
            if n_left > 0:
                piece = run.pieces[len(self.tokens)]
            # No function is called from here to the last append, so no signal's handler sees half a piece.
            if self.stop_reason or run.is_cancelled:
                return None
            if n_left <= 1:
                self.stop_reason = run.ending
            if piece:
                self.text += piece.text
                if piece.logprobs:
                    self.logprobs += [piece.logprobs]
                self.tokens.append(piece.token)
        return piece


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
        special: Write control tokens into the text, other than the one that ends it. A grammar implies this.
    """
    run = Run(
        context,
        context.model.vocab._prompt_tokens(prompt),
        max_tokens,
        sampler=sampler,
        drafter=drafter,
        windows=windows,
        seq=seq,
        n_past=n_past,
        stop=stop,
        logprobs=logprobs,
        special=special,
    )
    return Generation(run)


def generate_together(generations: Iterable[Generation]) -> Iterator[tuple[Generation, Piece]]:
    """Yield the pieces of each generation as they come. Each keeps its own sampler, drafter and limits.

    One can be stopped or closed meanwhile. An error closes all that are still running.
    """
    runs = {generation: generation._run for generation in generations}
    if len({run.context for run in runs.values()}) > 1:
        raise InputError("generations that run together must be of one context")
    if len({run.seq for run in runs.values()}) < len(runs):
        raise InputError("generations that run together must each have a sequence of their own; give each a `seq`")
    return _interleave(runs)


def _interleave(runs: dict[Generation, Run]) -> Iterator[tuple[Generation, Piece]]:
    while runs:
        for generation, run in list(runs.items()):
            while piece := generation._take_piece():
                yield generation, piece
            if not run.is_running:
                run.release()
                del runs[generation]
        _step(list(runs.values()))


def _step(runs: Sequence[Run]) -> None:
    for run in advance(runs):
        run.end("context")  # other sequences have taken the room
