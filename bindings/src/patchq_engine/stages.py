"""The stages of a sampler chain, as values. llama.h describes each."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from patchq_engine.errors import INT32_MAX, InputError, in_range, real_in_range
from patchq_engine.model import Model
from patchq_engine.raw import ffi, lib

_MAX_LOOK_BACK = 1 << 24


class Stage(ABC):
    """One step of a sampler. The last one must pick the token: `Greedy`, `Dist` or `AdaptiveP`."""

    picks = False  # whether it chooses the token, which only a chain's last stage does
    _watches = False  # whether it must see the model's own logits

    @abstractmethod
    def _native(self, model: Model) -> Any:
        """Return a new `struct llama_sampler *`."""


@dataclass(frozen=True)
class LogitBias(Stage):
    """Adds to the logits of some tokens. A bias of -inf bans a token."""

    biases: Mapping[int, float]

    def _native(self, model: Model) -> Any:
        biases = [b if b == -math.inf else real_in_range("a bias", b, -1e30) for b in self.biases.values()]
        pairs = list(zip(model.vocab.checked(self.biases), biases, strict=True))
        return lib.llama_sampler_init_logit_bias(model.n_vocab, len(pairs), pairs)


@dataclass(frozen=True)
class IgnoreEos(Stage):
    """Bans the tokens that end a generation."""

    def _native(self, model: Model) -> Any:
        return LogitBias(dict.fromkeys(model.vocab.end_tokens, -math.inf))._native(model)


@dataclass(frozen=True)
class Penalties(Stage):
    """Penalises the tokens among the `last_n`."""

    repeat: float = 1.0
    frequency: float = 0.0
    presence: float = 0.0
    last_n: int = 64

    def _native(self, model: Model) -> Any:
        return lib.llama_sampler_init_penalties(
            model.n_vocab,
            in_range("last_n", self.last_n, 0, _MAX_LOOK_BACK),
            real_in_range("the repeat penalty", self.repeat, 1e-6),
            real_in_range("the frequency penalty", self.frequency, -1e30),
            real_in_range("the presence penalty", self.presence, -1e30),
        )


@dataclass(frozen=True)
class Dry(Stage):
    """Penalises a token that would extend a repetition of `allowed_length` or more."""

    multiplier: float = 0.8
    base: float = 1.75
    allowed_length: int = 2
    last_n: int = 512
    breakers: Sequence[str] = ("\n", ":", '"', "*")

    def _native(self, model: Model) -> Any:
        in_range("the number of breakers", len(self.breakers), 0, lib.LLAMA_DRY_MAX_SEQ_BREAKERS)
        for breaker in self.breakers:
            model.vocab.tokenize(breaker)  # the engine does the same, and would not catch a failure
        breakers = [ffi.new("char[]", breaker.encode()) for breaker in self.breakers]
        return lib.llama_sampler_init_dry(
            model.vocab._pointer,
            real_in_range("the DRY multiplier", self.multiplier, 0),
            real_in_range("the DRY base", self.base, 1),
            in_range("allowed_length", self.allowed_length, 0, INT32_MAX),
            in_range("last_n", self.last_n, 0, _MAX_LOOK_BACK),
            breakers,
            len(breakers),
        )


@dataclass(frozen=True)
class TopK(Stage):
    """Keeps the `k` likeliest tokens."""

    k: int

    def _native(self, model: Model) -> Any:
        return lib.llama_sampler_init_top_k(in_range("top-k", self.k, 1, INT32_MAX))


@dataclass(frozen=True)
class TopP(Stage):
    """Keeps the fewest likeliest tokens whose probabilities add up to `p`."""

    p: float

    def _native(self, model: Model) -> Any:
        return lib.llama_sampler_init_top_p(real_in_range("top-p", self.p, 0, 1), 1)


@dataclass(frozen=True)
class MinP(Stage):
    """Keeps the tokens that are at least `p` times as likely as the likeliest."""

    p: float

    def _native(self, model: Model) -> Any:
        return lib.llama_sampler_init_min_p(real_in_range("min-p", self.p, 0, 1), 1)


@dataclass(frozen=True)
class Temperature(Stage):
    """Divides the logits by `value`. With 0, only the likeliest token is left."""

    value: float

    def _native(self, model: Model) -> Any:
        return lib.llama_sampler_init_temp(real_in_range("the temperature", self.value, 0))


@dataclass(frozen=True)
class Greedy(Stage):
    """Picks the likeliest token."""

    picks = True

    def _native(self, model: Model) -> Any:
        return lib.llama_sampler_init_greedy()


@dataclass(frozen=True)
class Dist(Stage):
    """Draws a token by its probability."""

    seed: int
    picks = True

    def _native(self, model: Model) -> Any:
        return lib.llama_sampler_init_dist(_seed(self.seed))


@dataclass(frozen=True)
class AdaptiveP(Stage):
    """Draws tokens whose probability is near `target`."""

    target: float
    seed: int
    decay: float = 0.9
    picks = True

    def _native(self, model: Model) -> Any:
        target = real_in_range("the target", self.target, 0, 1)
        decay = real_in_range("the decay", self.decay, 0, 0.99)
        return lib.llama_sampler_init_adaptive_p(target, decay, _seed(self.seed))


def _seed(seed: int) -> int:
    """Check a seed. The largest value is refused, as the engine takes it to mean a random one."""
    return in_range("the seed", seed, 0, lib.LLAMA_DEFAULT_SEED - 1)


def new_chain(stages: Sequence[Stage], model: Model) -> Any:
    """Return a native chain that is freed when it is collected. It bans the tokens that the model suppresses."""
    if not all(isinstance(stage, Stage) for stage in stages):
        raise TypeError("a sampler is made of stages, such as TopK(40) and Greedy()")
    if [stage.picks for stage in stages] != [False] * (len(stages) - 1) + [True]:
        raise InputError("a sampler's last stage, and no other, must pick the token: Greedy, Dist or AdaptiveP")
    if model.vocab._suppressed:
        ban = LogitBias(dict.fromkeys(model.vocab._suppressed, -math.inf))
        n_watchers = sum(stage._watches for stage in stages)
        stages = [*stages[:n_watchers], ban, *stages[n_watchers:]]
    chain = ffi.gc(lib.llama_sampler_chain_init(lib.llama_sampler_chain_default_params()), lib.llama_sampler_free)
    with model._handle.use():
        for stage in stages:
            lib.llama_sampler_chain_add(chain, stage._native(model))
    return chain
