"""Drafters guess the next tokens. A guess can change only the speed, so any function of this shape will do."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from patchq_engine._ledger import shared_length
from patchq_engine.batch import Batch
from patchq_engine.context import Context
from patchq_engine.errors import INT32_MAX, InputError, in_range, real_in_range
from patchq_engine.model import Model

# From the tokens so far and a limit, to at most that many guesses. With two windows in flight, the tokens may end in
# earlier guesses, which a later call may not have.
Drafter = Callable[[Sequence[int], int], Sequence[int]]
"""Any function from the tokens so far, and a limit, to a list of guesses."""


class NgramDrafter:
    """Finds the longest earlier occurrence of the text's end, and guesses what followed it there.

    A guess is drafted while the chance that it and all before it are right is above `min_chance`. That chance is learnt
    for each length of match from every token of the text, drafted or not, so prose soon gets few drafts.

    Args:
        max_tokens: The longest draft.
        min_chance: The default suits a CPU. Lower it where one more row in a batch costs little, as on a GPU.
    """

    # The chance that a match of 1, 2, ... tokens goes on, until the text says otherwise.
    _PRIOR = (0, 0.55, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.8, 0.85, 0.85, 0.9, 0.95)
    _PRIOR_WEIGHT = 3
    _LONGEST = len(_PRIOR) - 1
    _MEMORY = 64  # outcomes to learn from, for each length
    _CANDIDATES = 32  # occurrences to compare

    def __init__(self, max_tokens: int = 31, min_chance: float = 0.5) -> None:
        self._max_tokens = in_range("max_tokens", max_tokens, 1, INT32_MAX)
        self._min_chance = real_in_range("min_chance", min_chance, 0, 1)
        self._forget()

    def _forget(self) -> None:
        self._is_indexing = False
        self._text: list[int] = []
        self._follows: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)  # one or two tokens -> positions
        self._lengths: list[int] = []  # for each token, the length of the match before it
        self._hits: list[list[bool]] = [[] for _ in self._PRIOR]  # for each length, whether it foretold the token

    def __call__(self, tokens: Sequence[int], limit: int) -> list[int]:
        if self._is_indexing:  # Ctrl-C left the index half changed
            self._forget()
        self._is_indexing = True
        self._follow(list(tokens))
        self._is_indexing = False
        length, source = self._match()
        draft: list[int] = []
        chance = self._chance(length)
        while chance > self._min_chance and len(draft) < min(limit, self._max_tokens):
            # A match that reaches the end of the text is a repetition, and goes round again.
            draft.append(self._text[source + len(draft) % (len(self._text) - source)])
            chance *= self._chance(min(length + len(draft), self._LONGEST))
        return draft

    def _chance(self, length: int) -> float:
        hits = self._hits[length][-self._MEMORY :]
        return (sum(hits) + self._PRIOR[length] * self._PRIOR_WEIGHT) / (len(hits) + self._PRIOR_WEIGHT)

    def _keys(self) -> set[tuple[int, ...]]:
        return {tuple(self._text[-1:]), tuple(self._text[-2:])}

    def _follow(self, text: list[int]) -> None:
        """Bring the index and the outcomes to `text`, from wherever it parts with the last one."""
        known = shared_length(self._text, text)
        while len(self._text) > known:
            self._text.pop()
            self._hits[self._lengths.pop()].pop()
            for key in self._keys():
                self._follows[key].pop()
        is_prompt = not known or len(text) - known > self._max_tokens + 1  # which the model did not write
        for token in text[known:]:
            if is_prompt:
                length = 0
                source = 0
            else:
                length, source = self._match()
            self._lengths.append(length)
            self._hits[length].append(length > 0 and self._text[source] == token)
            for key in self._keys():
                self._follows[key].append(len(self._text))
            self._text.append(token)

    def _match(self) -> tuple[int, int]:
        """Return the length of the longest match, and the position after its latest occurrence."""
        text = self._text
        ends = self._follows.get(tuple(text[-2:])) or self._follows.get(tuple(text[-1:]), [])[-1:]

        def length(end: int) -> int:
            most = min(end, self._LONGEST)
            return next((n for n in range(most) if text[end - 1 - n] != text[-1 - n]), most)

        return max(((length(end), end) for end in ends[-self._CANDIDATES :]), default=(0, 0))


class ModelDrafter:
    """Guesses greedily with a smaller model of the same vocabulary. The draft grows while it is right, else shrinks.

    Args:
        draft: A context of the draft model, for this drafter alone. Past its end there are no guesses.
        target: The model whose tokens are guessed.
    """

    def __init__(self, draft: Context, target: Model, max_tokens: int = 8) -> None:
        token = draft.model.vocab.first_difference(target.vocab)
        if token is not None:
            raise InputError(
                f"the draft model {draft.model.path} has another vocabulary than {target.path}: "
                f"{draft.model.n_vocab} tokens against {target.n_vocab}, and they differ from token {token}"
            )
        if draft.model.has_encoder:
            raise InputError(f"this {draft.model.architecture} model cannot draft from tokens alone")
        self._context = draft
        self._n_vocab = min(draft.model.n_vocab, target.n_vocab)
        self._suppressed = [token for token in target.vocab._suppressed if token < self._n_vocab]
        self._max_tokens = in_range("max_tokens", max_tokens, 1, INT32_MAX)
        self._length = min(4, max_tokens)
        self._guessed: list[int] = []  # the last text with its draft, which the memory is a prefix of
        self._checkpoints: list[tuple[int, bytes]] = []

    def __call__(self, tokens: Sequence[int], limit: int) -> list[int]:
        context = self._context
        text = list(tokens)
        known = shared_length(self._guessed, text)
        if known:
            step = 1 if known == len(self._guessed) else -1
            self._length = min(max(self._length + step, 1), self._max_tokens)
        count = min(limit, self._length, context.n_ctx_seq - len(text) + 1)
        if count <= 0 or max(text) >= self._n_vocab:
            return []
        self._go_back(min(known, len(text) - 1))
        self._guessed = text
        for start in range(context.memory.next_position(0), len(text), context.n_batch):
            context.decode(Batch.of(tokens[start : start + context.n_batch]))
        if context.model.is_recurrent:
            # Enough to go back to before two windows in flight.
            self._checkpoints = [*self._checkpoints[-2:], (len(text), context.memory._checkpoint(0))]

        draft = [self._guess()]
        try:
            while len(draft) < count:
                context.decode(draft[-1:])
                draft.append(self._guess())
        finally:
            self._guessed = text + draft
        return draft

    def _guess(self) -> int:
        logits = self._context.logits(-1)[: self._n_vocab]
        logits[self._suppressed] = -math.inf
        return int(logits.argmax())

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
