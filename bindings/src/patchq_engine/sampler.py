"""Pick tokens from logits on the host, one at a time."""

import copy
import re
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from patchq_engine._handle import Handle
from patchq_engine._log import because, engine_call
from patchq_engine.errors import InputError, SamplerError
from patchq_engine.model import Model
from patchq_engine.raw import ffi, lib
from patchq_engine.stages import Greedy, Stage, new_chain

CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])

_MAX_COUNT = 2000  # the engine takes a higher limit of a repetition as no limit
# GBNF's literals, classes, tokens and comments, so as to pass over them, and the upper limit of {2,5}.
_GBNF_PARTS = re.compile(r'"(?:\\.|[^"\\])*"|\[(?:\\.|[^]\\])*]|<[^>]*>|#[^\r\n]*|\{\s*\d+\s*,\s*(\d+)\s*}')


class Sampler:
    """A chain of stages, greedy if there are none, and perhaps a GBNF grammar, which is applied before them.

    It never picks a token that the model's file suppresses.
    """

    def __init__(self, model: Model, *stages: Stage, grammar: str | None = None, root: str = "root") -> None:
        self.model = model
        self.n_accepted = 0
        self._has_grammar = grammar is not None
        chain = new_chain(stages or [Greedy()], model)
        parsed = ffi.NULL
        if grammar is not None:
            parsed = _parse(model, grammar, root)
        self._own(chain, parsed)

    def _own(self, chain: Any, grammar: Any) -> None:
        """Take over a native sampler. A grammar reads the model's vocabulary, so closing the model closes it."""
        with self.model._handle.use():
            self._handle = Handle("sampler", (chain, grammar), lambda _: None, self.model._handle)

    def clone(self) -> Self:
        """Return a sampler in the same state, which goes on by itself."""
        with self._handle.use() as natives:
            clones = [ffi.gc(lib.llama_sampler_clone(native), lib.llama_sampler_free) for native in natives]
        twin = copy.copy(self)
        twin._own(*clones)
        return twin

    def accept_prompt(self, tokens: Iterable[int]) -> None:
        """Show tokens to the stages, such as penalties and DRY, and not to the grammar."""
        with self._handle.use() as (chain, _):
            for token in self.model.vocab.checked(tokens):
                _call(lib.patchq_sampler_accept, chain, token)
                self.n_accepted += 1

    def pick(self, logits: ArrayLike) -> int:
        """Return the next token. The sampler has not accepted it yet."""
        values = np.asarray(logits, np.float32)
        if values.shape != (self.model.n_vocab,) or not (values < np.inf).all():
            raise InputError(f"logits are {self.model.n_vocab} numbers, none of them NaN or +inf")
        candidates = np.zeros(len(values), CANDIDATE)
        candidates["id"] = np.arange(len(values))
        candidates["logit"] = values
        data = ffi.from_buffer("llama_token_data[]", candidates)
        array = ffi.new("llama_token_data_array *", [data, len(values), -1, False])
        with self._handle.use() as (chain, grammar):
            if grammar:
                _call(lib.patchq_sampler_apply, grammar, array)
            if candidates["logit"].max() > -np.inf:
                _call(lib.patchq_sampler_apply, chain, array)
            if not (0 <= array.selected < array.size and array.data[array.selected].logit > -np.inf):
                raise SamplerError("no token can be picked: the grammar and the stages leave none")
            return int(array.data[array.selected].id)

    def accept(self, token: int) -> None:
        """Show a generated token to the grammar and the stages."""
        self.model.vocab.checked([token])
        with self._handle.use() as (chain, grammar):
            if grammar:
                single = ffi.new("llama_token_data *", [token, 0, 0])
                _call(lib.patchq_sampler_apply, grammar, ffi.new("llama_token_data_array *", [single, 1, -1, False]))
                if single.logit == -np.inf:
                    raise SamplerError(f"the grammar does not allow token {token} here")
                _call(lib.patchq_sampler_accept, grammar, token)
            _call(lib.patchq_sampler_accept, chain, token)
            self.n_accepted += 1

    def sample(self, logits: ArrayLike) -> int:
        """Pick a token and accept it."""
        token = self.pick(logits)
        self.accept(token)
        return token


def _call(function: Any, sampler: Any, argument: Any) -> None:
    with engine_call() as errors:
        if not function(sampler, argument):
            raise SamplerError(f"the sampler failed:{because(errors)}")


def _parse(model: Model, grammar: str, root: str) -> Any:
    if not grammar.strip() or "\0" in grammar:
        raise SamplerError("the grammar is empty, or has a NUL character")
    for limit in _GBNF_PARTS.findall(grammar):
        if limit and int(limit) > _MAX_COUNT:
            raise SamplerError(f"a repetition's limit is at most {_MAX_COUNT}, not {limit}; split it or leave it out")
    with model._handle.use(), engine_call() as errors:
        native = lib.patchq_new_grammar(model.vocab._pointer, grammar.encode(errors="surrogateescape"), root.encode())
    if not native:
        raise SamplerError(f"the grammar cannot be parsed:{because(errors)}")
    return ffi.gc(native, lib.llama_sampler_free)
