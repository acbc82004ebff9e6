"""Continue any number of prompts, as many at a time as a context has sequences."""

import copy
from collections.abc import Iterable

from patchq_engine._run import Run, advance
from patchq_engine.context import Context
from patchq_engine.drafters import Drafter, NgramDrafter
from patchq_engine.errors import ContextFullError, InputError
from patchq_engine.generation import Generation
from patchq_engine.sampler import Sampler


def generate_many(
    context: Context,
    prompts: Iterable[str | Iterable[int]],
    max_tokens: int | None = None,
    *,
    sampler: Sampler | Iterable[Sampler] | None = None,
    drafter: Drafter | None = None,
    stop: str | Iterable[str] = (),
    logprobs: int | None = None,
    special: bool = False,
) -> list[Generation]:
    """Return a finished generation for each prompt, in their order. In exact mode each is what `generate` gives.

    It uses all of the context's sequences, and replaces what they hold. If they share one cache it leaves them empty,
    so that the next call has room. `generate` describes the other arguments.

    Args:
        sampler: One that every prompt gets a clone of, or one for each prompt.
    """
    inputs = _tokenized(context, prompts)
    samplers: list[Sampler | None]
    if isinstance(sampler, Iterable):
        samplers = list(sampler)
    else:
        samplers = [sampler] * len(inputs)
    if len(samplers) != len(inputs):
        raise InputError(f"there are {len(inputs)} prompts and {len(samplers)} samplers")
    if isinstance(stop, str):
        stops = [stop]
    else:
        stops = list(stop)

    def start(index: int, seq: int) -> Run:
        return Run(
            context,
            inputs[index],
            max_tokens,
            sampler=samplers[index],
            # It keeps an index of one text, which it would build again at each turn if the prompts shared it.
            drafter=copy.deepcopy(drafter) if isinstance(drafter, NgramDrafter) else drafter,
            seq=seq,
            stop=stops,
            logprobs=logprobs,
            special=special,
        )

    runs: list[Run] = []
    unfinished: list[Run] = []
    width = context.n_seq_max  # how many advance at once; fewer while a shared cache cannot hold so many
    while unfinished or len(runs) < len(inputs):
        while len(unfinished) < width and len(runs) < len(inputs):
            free = set(range(context.n_seq_max)) - {run.seq for run in unfinished}
            runs.append(start(len(runs), min(free)))
            unfinished.append(runs[-1])
        active = unfinished[:width]
        if advance(active):
            width = _make_room(context, active)
        for run in active:
            if not run.is_running:
                run.release()
                unfinished.remove(run)
                width = min(width + 1, context.n_seq_max)
    if context._shares_cache:
        for seq in {run.seq for run in runs}:
            context.memory.truncate(seq)
    return [Generation(run).finish() for run in runs]


def _tokenized(context: Context, prompts: Iterable[str | Iterable[int]]) -> list[list[int]]:
    """Check all of the prompts first, so that a bad one does not lose the work on those before it."""
    if isinstance(prompts, str):
        raise InputError("prompts is a list; put a single prompt in one")
    inputs = [context.model.vocab._prompt_tokens(prompt) for prompt in prompts]
    for index, tokens in enumerate(inputs):
        if not tokens:
            raise InputError(f"prompt {index} has no tokens")
        if len(tokens) > context.n_ctx_seq:
            message = f"prompt {index} has {len(tokens)} tokens, and the context holds {context.n_ctx_seq}"
            raise ContextFullError(message, 1)
    return inputs


def _make_room(context: Context, active: list[Run]) -> int:
    """Empty the idle sequences of a full cache, or else the youngest run's, and return how many runs go on.

    A run that has lost its sequence evaluates its history again when its turn comes.
    """
    occupied = {seq for seq in range(context.n_seq_max) if context.memory.next_position(seq)}
    idle = occupied - {run.seq for run in active}
    for seq in idle:
        context.memory.truncate(seq)
    if idle:
        return len(active)
    if len(active) == 1:
        active[0].end("context")
        return 1
    context.memory.truncate(active[-1].seq)
    return len(active) - 1
