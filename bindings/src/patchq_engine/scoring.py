"""How likely the model finds given continuations of a prompt."""

from collections.abc import Iterable

from patchq_engine._ledger import shared_length
from patchq_engine._outputs import Written
from patchq_engine.batch import Batch
from patchq_engine.context import Context
from patchq_engine.errors import ContextFullError, DecodeError, InputError
from patchq_engine.logprobs import Logprobs

# The most rows of logits that exist at once. A row can take 1 MB.
_OUTPUT_ROWS = 64


def score(
    context: Context, prompt: str | Iterable[int], continuations: Iterable[str | Iterable[int]], *, seq: int = 0
) -> list[list[float]]:
    """Return the log-probability of each token of each continuation, after `prompt` and the tokens before it.

    In exact mode they have the bits of the `chosen` that `generate` gives for the same tokens.

    Args:
        continuations: Tokens, or text. Text is tokenized apart from the prompt, and gets no BOS, EOS or leading space.
        seq: The sequence to use. What it shares with the prompt is reused, and anything else in it is removed.
    """
    prompt, inputs = _tokenized(context, prompt, continuations)
    if not any(inputs):
        return [[] for _ in inputs]
    size = len(prompt) + max(map(len, inputs)) - 1
    if not _may_lack_room(context, seq, size):
        return _score(context, prompt, inputs, seq)

    # Copies of a sequence share their places, so only the attempt tells whether there is room.
    before = context.memory.save(seq)
    try:
        return _score(context, prompt, inputs, seq)
    except ContextFullError as error:
        message = f"scoring needs {size} places, and other sequences fill the shared cache; truncate some of them"
        context._written = Written()
        try:
            context.memory.load(before, seq)
        except InputError:  # it was a copy, and there is no room for it by itself
            raise DecodeError(f"{message}. Sequence {seq} has lost what it held", 1) from error
        raise ContextFullError(message, 1) from error


def _may_lack_room(context: Context, seq: int, size: int) -> bool:
    """Whether the other sequences of a shared cache may leave fewer than `size` places."""
    if not context._shares_cache:
        return False
    others = sum(context.memory.next_position(other) for other in range(context.n_seq_max) if other != seq)
    return others + size > context.n_ctx


def _score(context: Context, prompt: list[int], inputs: list[list[int]], seq: int) -> list[list[float]]:
    memory = context.memory
    if not memory.truncate(seq, shared_length(memory.tokens(seq), prompt[:-1])):
        memory.truncate(seq)
    _complete_prompt(context, prompt, seq)
    first_logits = context.logits(-1)
    # To remove a continuation does not bring back a recurrent state, or what has left a sliding window.
    needs_checkpoint = context.model.is_recurrent or memory._sliding_window
    checkpoint = None
    if needs_checkpoint and len(inputs) > 1:
        checkpoint = memory._checkpoint(seq)

    scores = []
    for tokens in inputs:
        values = [Logprobs.of(first_logits, token, 0).chosen for token in tokens[:1]]
        if len(tokens) > 1:
            if memory.next_position(seq) > len(prompt):
                _go_back(context, prompt, seq, checkpoint)
            values += _score_after_first(context, tokens, seq)
        scores.append(values)
    return scores


def _tokenized(
    context: Context, prompt: str | Iterable[int], continuations: Iterable[str | Iterable[int]]
) -> tuple[list[int], list[list[int]]]:
    model = context.model
    if model.has_encoder:
        raise InputError(f"this {model.architecture} model cannot score from tokens alone")
    context._require_logits()
    if isinstance(continuations, str):
        raise InputError("continuations is a list; put a single continuation in one")
    prompt = model.vocab._prompt_tokens(prompt)
    if not prompt:
        raise InputError("the prompt has no tokens")
    inputs = []
    for index, continuation in enumerate(continuations):
        if isinstance(continuation, str):
            tokens = model.vocab._tokenize_continuation(continuation)
        else:
            tokens = model.vocab.checked(continuation)
        size = len(prompt) + len(tokens[:-1])  # the last token needs no place in the context
        if size > context.n_ctx_seq:
            message = f"the prompt and continuation {index} need {size} places, and the context has {context.n_ctx_seq}"
            raise ContextFullError(message, 1)
        inputs.append(tokens)
    return prompt, inputs


def _complete_prompt(context: Context, prompt: list[int], seq: int) -> None:
    """Evaluate what the sequence lacks of the prompt."""
    for start in range(context.memory.next_position(seq), len(prompt), context.n_batch):
        context.decode(Batch.of(prompt[start : start + context.n_batch], seq=seq))


def _go_back(context: Context, prompt: list[int], seq: int, checkpoint: bytes | None) -> None:
    """Leave just the prompt in the sequence."""
    if checkpoint is not None:
        context.memory._restore(seq, len(prompt), checkpoint)
    elif not context.memory.truncate(seq, len(prompt)):
        context.memory.truncate(seq)
    _complete_prompt(context, prompt, seq)


def _score_after_first(context: Context, tokens: list[int], seq: int) -> list[float]:
    """Evaluate all tokens but the last, and return the log-probability of the one that follows each."""
    values = []
    step = min(_OUTPUT_ROWS, context.n_batch)
    for start in range(0, len(tokens) - 1, step):
        targets = tokens[start + 1 : start + 1 + step]
        context.decode(Batch.of(tokens[start : start + len(targets)], seq=seq, all_outputs=True))
        values += [Logprobs.of(context.logits(row), token, 0).chosen for row, token in enumerate(targets)]
    return values
