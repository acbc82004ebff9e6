"""Run several generations of one context in shared batches."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from patchq_engine.errors import ContextFullError, InputError
from patchq_engine.generation import Generation, Piece
from patchq_engine.verifier import submit_together


def generate_together(generations: Iterable[Generation]) -> Iterator[tuple[Generation, Piece]]:
    """Yield the pieces of each generation as they come. Each keeps its own sampler, drafter and limits.

    One can be stopped or closed meanwhile. An error closes all that are still running.
    """
    generations = list(generations)
    if len({generation._context for generation in generations}) > 1:
        raise InputError("generations that run together must be of one context")
    if len({generation._verifier._seq for generation in generations}) < len(generations):
        raise InputError("generations that run together must each have a sequence of their own; give each a `seq`")
    return _run(generations)


def _run(generations: list[Generation]) -> Iterator[tuple[Generation, Piece]]:
    while True:
        for generation in generations:
            while generation._has_piece():
                yield generation, next(generation)
            if generation._ending:
                generation.finish()
        running = [generation for generation in generations if not generation._ending]
        if not running:
            return
        try:
            _step(running)
        except BaseException:
            for generation in running:
                generation.close()
            raise


def _step(running: list[Generation]) -> None:
    """Commit one window of each. If they do not all fit, each then tries by itself."""
    waiting = [generation for generation in running if not generation._verifier.in_flight]
    if waiting:
        share = waiting[0]._context.n_batch // len(waiting)
        with suppress(ContextFullError):
            submit_together({generation._verifier: generation._next_window(share) for generation in waiting})
    for generation in running:
        generation._step()
