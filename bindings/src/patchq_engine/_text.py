"""Turn tokens into text as they come, in whole characters and up to a stop string."""

import codecs
import copy
from collections.abc import Iterable, Sequence

from patchq_engine.errors import InputError
from patchq_engine.vocab import Vocab


class TextStream:
    """Turns tokens into text, and holds back what may be the start of a stop string."""

    def __init__(self, vocab: Vocab, stops: str | Iterable[str], special: bool) -> None:
        if isinstance(stops, str):
            self._stops = [stops]
        else:
            self._stops = list(stops)
        if not all(isinstance(stop, str) and stop for stop in self._stops):
            raise InputError("each stop string must be text, and not empty")
        self._vocab = vocab
        self._special = special
        self._unfinished = b""  # the start of a character
        self.held = ""
        self.has_stopped = False

    def add(self, token: int) -> str:
        """Return the text that the token makes certain."""
        data = self._unfinished + self._bytes(token)
        characters, used = codecs.utf_8_decode(data, "replace", False)
        self._unfinished, text = data[used:], self.held + characters
        starts = [text.index(stop) for stop in self._stops if stop in text]
        if starts:
            self._unfinished, self.held, self.has_stopped = b"", "", True
            return text[: min(starts)]
        certain = next(i for i in range(len(text) + 1) if i == len(text) or self._opens_a_stop(text[i:]))
        self.held = text[certain:]
        return text[:certain]

    def rest(self) -> str:
        """Return what is still to be given if no token follows."""
        return self.held + self._unfinished.decode(errors="replace")

    def count_to_stop(self, tokens: Sequence[int]) -> int | None:
        """Count how many of these tokens complete a stop string, or return None if they do not."""
        trial = copy.copy(self)
        for count, token in enumerate(tokens if self._stops else (), 1):
            trial.add(token)
            if trial.has_stopped:
                return count
        return None

    def _bytes(self, token: int) -> bytes:
        if token in self._vocab.end_tokens:
            return b""
        return self._vocab.piece(token, special=self._special)

    def _opens_a_stop(self, text: str) -> bool:
        return any(stop.startswith(text) for stop in self._stops)
