"""Drafters guess the next tokens. A guess can change only the speed, so any function of this shape will do."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from patchq_engine.batch import Batch
from patchq_engine.context import Context
from patchq_engine.errors import INT32_MAX, InputError, in_range, real_in_range
from patchq_engine.model import Model

# From the tokens so far and a limit, to at most that many guesses. With two windows in flight, the tokens may end in
# earlier guesses, which a later call may not have.
Drafter = Callable[[Sequence[int], int], Sequence[int]]

Tokens = NDArray[np.int64]


def _shared(a: Tokens, b: Tokens) -> int:
    """The length of the common prefix."""
    size = min(len(a), len(b))
    return int(np.append(a[:size] != b[:size], True).argmax())


class NgramDrafter:
    """Finds the longest earlier occurrence of the text's end, and guesses what followed it there.

    A guess is drafted while the chance that it and all before it are right is above `min_chance`. That chance is learnt
    for each length of match from every token of the text, drafted or not, so prose soon gets few drafts.

    Args:
        max_tokens: The longest draft.
        min_chance: The default suits a CPU. Lower it where one more row in a batch costs little, as on a GPU.
    """

    # The chance that a match of 1, 2, ... tokens goes on, until the text says otherwise.
    _PRIOR = np.array([0, 0.55, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.8, 0.85, 0.85, 0.9, 0.95])
    _PRIOR_WEIGHT = 3
    _LONGEST = len(_PRIOR) - 1
    _MEMORY = 256  # tokens to learn from

    def __init__(self, max_tokens: int = 31, min_chance: float = 0.5) -> None:
        self._max_tokens = in_range("max_tokens", max_tokens, 1, INT32_MAX)
        self._min_chance = real_in_range("min_chance", min_chance, 0, 1)
        self._text: Tokens = np.empty(0, np.int64)
        self._outcomes: list[tuple[int, bool]] = []  # for each token: the match before it, and whether that foretold it

    def __call__(self, tokens: Sequence[int], limit: int) -> list[int]:
        text = np.array(tokens, np.int64)
        self._learn(text)
        length, source = self._match(text)
        if not length:
            return []
        lengths, hits = np.array(self._outcomes[-self._MEMORY :]).T
        tries, hits = (np.bincount(lengths, weights, self._LONGEST + 1) for weights in (None, hits))
        chances = (hits + self._PRIOR * self._PRIOR_WEIGHT) / (tries + self._PRIOR_WEIGHT)
        steps = np.minimum(length + np.arange(min(limit, self._max_tokens)), self._LONGEST)
        count = int((np.cumprod(chances[steps]) > self._min_chance).sum())
        # A match that reaches the end of the text is a repetition, and goes round again.
        return [int(token) for token in np.resize(text[source : source + count], count)]

    def _learn(self, text: Tokens) -> None:
        known = _shared(self._text, text)
        del self._outcomes[known:]
        if len(text) - known > self._max_tokens + 1 or not known:  # a prompt, which the model did not write
            self._outcomes += [(0, False)] * (len(text) - known)
        for position in range(len(self._outcomes), len(text)):
            length, source = self._match(text[:position])
            self._outcomes.append((length, bool(length and text[source] == text[position])))
        self._text = text

    def _match(self, text: Tokens) -> tuple[int, int]:
        """The length of the longest match, and the position after its latest occurrence."""
        ends, length = np.arange(1, len(text)), 0
        while length < min(self._LONGEST, len(text)):
            longer = ends[(ends > length) & (text[ends - 1 - length] == text[-1 - length])]
            if not len(longer):
                break
            ends, length = longer, length + 1
        return length, int(ends[-1]) if length else 0


class ModelDrafter:
    """Guesses greedily with a smaller model of the same vocabulary. The draft grows while it is right, else shrinks.

    Args:
        draft: A context of the draft model, for this drafter alone. Past its end there are no guesses.
        target: The model whose tokens are guessed.
    """

    def __init__(self, draft: Context, target: Model, max_tokens: int = 8) -> None:
        if (token := draft.model.vocab.first_difference(target.vocab)) is not None:
            raise InputError(
                f"the draft model {draft.model.path} has another vocabulary than {target.path}: "
                f"{draft.model.n_vocab} tokens against {target.n_vocab}, and they differ from token {token}"
            )
        if draft.model.has_encoder:
            raise InputError(f"a {draft.model.architecture} model cannot draft from tokens alone")
        self._context = draft
        self._n_vocab = min(draft.model.n_vocab, target.n_vocab)
        self._max_tokens = in_range("max_tokens", max_tokens, 1, INT32_MAX)
        self._length = min(4, max_tokens)
        self._guessed: Tokens = np.empty(0, np.int64)  # the last text with its draft, which the memory is a prefix of
        self._checkpoints: list[tuple[int, bytes]] = []

    def __call__(self, tokens: Sequence[int], limit: int) -> list[int]:
        context, text = self._context, np.array(tokens, np.int64)
        known = _shared(self._guessed, text)
        if known:
            self._length = int(np.clip(self._length + (1 if known == len(self._guessed) else -1), 1, self._max_tokens))
        count = min(limit, self._length, context.n_ctx_seq - len(text) + 1)
        if count <= 0 or text.max() >= self._n_vocab:
            return []
        self._go_back(min(known, len(text) - 1))
        self._guessed = text
        for start in range(context.memory.next_position(0), len(text), context.n_batch):
            context.decode(Batch.of(tokens[start : start + context.n_batch]))
        if context.model.is_recurrent:
            # Enough to go back to before two windows in flight.
            self._checkpoints = [*self._checkpoints[-2:], (len(text), context.memory._checkpoint(0))]

        draft = [int(context.logits(-1)[: self._n_vocab].argmax())]
        try:
            while len(draft) < count:
                context.decode(draft[-1:])
                draft.append(int(context.logits(-1)[: self._n_vocab].argmax()))
        finally:
            self._guessed = np.append(text, draft)
        return draft

    def _go_back(self, position: int) -> None:
        """Leave at most `position` tokens in the memory."""
        memory = self._context.memory
        self._checkpoints = [checkpoint for checkpoint in self._checkpoints if checkpoint[0] <= position]
        if memory.truncate(0, position):
            return
        if self._checkpoints:
            memory._restore(0, *self._checkpoints[-1])
        else:
            memory.truncate(0)
