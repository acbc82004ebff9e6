"""A model's tokenizer."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from patchq_engine._handle import Handle
from patchq_engine._log import because, engine_call
from patchq_engine.errors import InputError, in_range
from patchq_engine.raw import ffi, lib

_FAILED = -(2**31)


def _filled(kind: str, size: int, fill: Callable[[Any, int], int]) -> Any:
    """Return the result of a call that fills a buffer, or returns the size that it needs, negated."""
    with engine_call() as errors:
        buffer = ffi.new(f"{kind}[]", size)
        length = fill(buffer, size)
        if length < 0 and length != _FAILED:
            buffer = ffi.new(f"{kind}[]", -length)
            length = fill(buffer, -length)
    if length < 0:
        raise InputError(f"the model's tokenizer cannot take this:{because(errors)}")
    return ffi.unpack(buffer, length)


class Vocab:
    """A model's tokenizer. It is `model.vocab`."""

    def __init__(self, model: Handle) -> None:
        self._model = model
        with model.use() as pointer:
            self._pointer = lib.llama_model_get_vocab(pointer)
            self._size: int = lib.llama_vocab_n_tokens(self._pointer)
            self._has_text = lib.llama_vocab_type(self._pointer) != lib.LLAMA_VOCAB_TYPE_NONE
            bos = lib.llama_vocab_bos(self._pointer)
            eos = lib.llama_vocab_eos(self._pointer)
            count = ffi.new("int32_t *")
            suppressed = lib.llama_vocab_get_suppress_tokens(self._pointer, count)
            self._suppressed: list[int] = list(ffi.unpack(suppressed, count[0])) if count[0] else []
        self.bos: int | None = bos if bos >= 0 else None
        self.eos: int | None = eos if eos >= 0 else None

    def __len__(self) -> int:
        return self._size

    def checked(self, tokens: Iterable[int]) -> list[int]:
        if isinstance(tokens, bytes):
            raise InputError("bytes are neither text nor tokens; decode them first")
        return [in_range("a token", token, 0, self._size - 1) for token in tokens]

    def tokenize(self, text: str, *, add_special: bool = True, parse_special: bool = True) -> list[int]:
        """Turn text into tokens. `add_special` adds BOS and EOS as needed; `parse_special` reads `<s>` as one."""
        data = text.encode(errors="surrogateescape")

        def fill(buffer: Any, size: int) -> int:
            return int(lib.patchq_tokenize(self._pointer, data, len(data), buffer, size, add_special, parse_special))

        with self._model.use():
            return list(_filled("llama_token", len(data) + 8, fill))

    def _prompt_tokens(self, prompt: str | Iterable[int]) -> list[int]:
        if isinstance(prompt, str):
            return self.tokenize(prompt)
        return self.checked(prompt)

    def _tokenize_continuation(self, text: str, *, parse_special: bool = True) -> list[int]:
        """Tokenize text that follows other text. Some tokenizers put a space before a text that stands alone."""
        lead = self.tokenize("\n", add_special=False)
        tokens = self.tokenize("\n" + text, add_special=False, parse_special=parse_special)
        if tokens[: len(lead)] == lead:
            return tokens[len(lead) :]
        return self.tokenize(text, add_special=False, parse_special=parse_special)

    def detokenize(self, tokens: Iterable[int], *, special: bool = False) -> str:
        """Turn tokens into text. `special` writes control tokens out."""
        ids = self.checked(tokens)

        def fill(buffer: Any, size: int) -> int:
            return int(lib.patchq_detokenize(self._pointer, ids, len(ids), buffer, size, special))

        with self._model.use():
            return bytes(_filled("char", 8 * len(ids) + 8, fill)).decode(errors="replace")

    def piece(self, token: int, *, special: bool = False) -> bytes:
        """Return what a token adds to a text. It may be part of a character."""
        self.checked([token])

        def fill(buffer: Any, size: int) -> int:
            return int(lib.llama_token_to_piece(self._pointer, token, buffer, size, 0, special))

        with self._model.use():
            if not self._has_text:
                return b""
            return bytes(_filled("char", 32, fill))

    @cached_property
    def end_tokens(self) -> frozenset[int]:
        """The tokens that end a generation."""
        with self._model.use():
            return frozenset(token for token in range(self._size) if lib.llama_vocab_is_eog(self._pointer, token))

    @cached_property
    def _control_tokens(self) -> dict[str, int]:
        """The tokens that mark up a conversation, by their spelling."""
        found = {}
        with self._model.use():
            for token in range(self._size if self._has_text else 0):
                attributes = lib.llama_vocab_get_attr(self._pointer, token)
                is_control = attributes & (lib.LLAMA_TOKEN_ATTR_CONTROL | lib.LLAMA_TOKEN_ATTR_UNKNOWN)
                if is_control or attributes & lib.LLAMA_TOKEN_ATTR_USER_DEFINED:
                    spelling = ffi.string(lib.llama_vocab_get_text(self._pointer, token)).decode(errors="replace")
                    # The engine relabels a few, such as gpt-oss's <|start|>, so that they show in generated text.
                    if spelling and (is_control or (spelling.startswith("<|") and spelling.endswith("|>"))):
                        found[spelling] = token
        return found

    def _attributes(self, token: int) -> int:
        with self._model.use():
            return int(lib.llama_vocab_get_attr(self._pointer, token))

    def first_difference(self, other: "Vocab") -> int | None:
        """Return the first token that the two do not share. Padding at the end of one of them is no difference."""
        ours = self._texts()
        theirs = other._texts()
        return next((i for i in range(max(len(ours), len(theirs))) if ours[i : i + 1] != theirs[i : i + 1]), None)

    def _texts(self) -> list[bytes]:
        if not self._has_text:
            return [b""] * self._size
        with self._model.use():
            size = self._size
            while size and lib.llama_vocab_get_attr(self._pointer, size - 1) & lib.LLAMA_TOKEN_ATTR_UNUSED:
                size -= 1
            return [ffi.string(lib.llama_vocab_get_text(self._pointer, token)) for token in range(size)]
