"""Tokenize a rendered conversation so that only its template can write control tokens.

The template is rendered a second time, from data in which each character that could begin or end a control token is
disguised as digits. The control tokens that are still there are the template's own. This also holds where a template
joins two texts, or cuts something out of one.
"""

import re
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

from patchq_engine._ledger import shared_length
from patchq_engine.errors import InputError
from patchq_engine.raw import lib
from patchq_engine.vocab import Vocab

_TAG = re.compile(r"<[^<>\[\]\s]+>|\[[^<>\[\]\s]+\]")


def new_marker() -> str:
    """Return text that no conversation has. Digits come through filters such as `tojson`, `upper` and `trim`."""
    return str(10**19 + secrets.randbelow(10**19))


class Disguise:
    """Replaces what could be part of a control token by digits, and puts it back."""

    def __init__(self, vocab: Vocab, template: str) -> None:
        self._spellings = vocab._control_tokens
        ends = {character for spelling in self._spellings for character in (spelling[0], spelling[-1])}
        # To disguise letters would change roles and keys, so a token that begins with one is disguised as a whole.
        hidden = {character for character in ends if not re.match(r"[\w\s]", character)}
        hidden |= {spelling for spelling in self._spellings if spelling[0] not in hidden}
        # A template may look in a message for a tag of its own that is no control token, such as </think>.
        kept = {tag for tag in set(_TAG.findall(template)) if not _found_in(tag, self._spellings)}
        marker = new_marker()
        self._digits = {text: f"{marker}{number:06}" for number, text in enumerate(hidden)}
        self._pattern = _any_of(kept | hidden)

    def hide(self, value: Any) -> Any:
        """Return a copy of JSON-like data with its strings disguised."""
        if isinstance(value, str):
            return self._pattern.sub(lambda match: self._digits.get(match[0], match[0]), value)
        if isinstance(value, Mapping):
            return {self.hide(key): self.hide(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.hide(item) for item in value]
        if value is not None and not isinstance(value, int | float) and _found_in(repr(value), self._spellings):
            raise InputError(f"a {type(value).__name__} in the conversation spells a control token; give it as a dict")
        return value

    def reveal(self, text: str) -> str:
        for original, digits in self._digits.items():
            text = text.replace(digits, original)
        return text


def tokenize(vocab: Vocab, text: str, disguised: str, disguise: Disguise) -> list[int]:
    """Tokenize `text`, with just those control tokens that its disguised twin has too."""
    controls = _any_of(_found_in(text, vocab._control_tokens))
    parts = controls.split(disguised)  # text, a control token, text, ...
    if parts[1::2] == controls.findall(text):
        return vocab.tokenize(text)
    if disguise.reveal(disguised) != text:
        raise InputError("a message spells a control token, and the chat template would not keep that as text")

    added = vocab.tokenize("")  # BOS and EOS, if the tokenizer adds them
    n_leading = shared_length(added, vocab.tokenize("a"))
    tokens = added[:n_leading]
    spellings = ["", *parts[1::2], ""]
    for before, part, after in zip(spellings[:-1], parts[::2], spellings[1:], strict=True):
        tokens += _tokenize_between(vocab, before, disguise.reveal(part), after)
        if after:
            tokens.append(vocab._control_tokens[after])
    return tokens + added[n_leading:]


def _tokenize_between(vocab: Vocab, before: str, text: str, after: str) -> list[int]:
    """Tokenize plain text as the engine does between two control tokens. At the prompt's ends those are empty."""
    whitespace = " \t\n\v\f\r"
    if before and vocab._attributes(vocab._control_tokens[before]) & lib.LLAMA_TOKEN_ATTR_RSTRIP:
        text = text.lstrip(whitespace)
    if after and vocab._attributes(vocab._control_tokens[after]) & lib.LLAMA_TOKEN_ATTR_LSTRIP:
        text = text.rstrip(whitespace)
    # Some tokenizers put a space before the first text only, and not after each control token.
    continues = bool(before) and vocab.tokenize(before + "a", add_special=False)[1:] != _plain(vocab, "a", False)
    tokens = _plain(vocab, text, continues)
    found = _spelled_tokens(vocab, text, tokens)
    if found:
        # The engine reads these even in plain text, so it gets their first characters apart from the rest.
        cuts = "|".join(f"(?<={re.escape(spelling[0])})(?={re.escape(spelling[1:])})" for spelling in found)
        first, *others = re.split(cuts, text)
        tokens = _plain(vocab, first, continues) + [token for other in others for token in _plain(vocab, other, True)]
    found = _spelled_tokens(vocab, text, tokens)
    if found:
        raise InputError(f"a message has {found[0]}, which this model's tokenizer reads only as a control token")
    return tokens


def _plain(vocab: Vocab, text: str, continues: bool) -> list[int]:
    if continues:
        return vocab._tokenize_continuation(text, parse_special=False)
    return vocab.tokenize(text, add_special=False, parse_special=False)


def _spelled_tokens(vocab: Vocab, text: str, tokens: list[int]) -> list[str]:
    """Return the control tokens that the text was turned into. The unknown token may stand for any character."""
    spelled = {spelling: vocab._control_tokens[spelling] for spelling in _found_in(text, vocab._control_tokens)}
    return [
        spelling
        for spelling, token in spelled.items()
        if token in tokens and not vocab._attributes(token) & lib.LLAMA_TOKEN_ATTR_UNKNOWN
    ]


def _found_in(text: str, spellings: Iterable[str]) -> list[str]:
    return [spelling for spelling in spellings if spelling in text]


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern with one group, which matches the longest of the texts that it can."""
    choices = "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))
    return re.compile(f"({choices or '(?!)'})")
