"""The stages of a sampler chain, as values."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from patchq_engine.errors import INT32_MAX, InputError, in_range
from patchq_engine.raw import ffi, lib


class Stage(ABC):
    picks = False  # whether it chooses the token, which only a chain's last stage does

    @abstractmethod
    def _native(self) -> Any:
        """A new `struct llama_sampler *`."""


@dataclass(frozen=True)
class TopK(Stage):
    k: int

    def _native(self) -> Any:
        return lib.llama_sampler_init_top_k(in_range("k", self.k, 1, INT32_MAX))


@dataclass(frozen=True)
class Temperature(Stage):
    value: float

    def _native(self) -> Any:
        if not (math.isfinite(self.value) and self.value >= 0):
            raise InputError(f"a temperature must be 0 or more, not {self.value}")
        return lib.llama_sampler_init_temp(self.value)


@dataclass(frozen=True)
class Greedy(Stage):
    """Picks the likeliest token."""

    picks = True

    def _native(self) -> Any:
        return lib.llama_sampler_init_greedy()


@dataclass(frozen=True)
class Dist(Stage):
    """Draws a token by its probability."""

    seed: int
    picks = True

    def _native(self) -> Any:
        return lib.llama_sampler_init_dist(in_range("a seed", self.seed, 0, lib.LLAMA_DEFAULT_SEED - 1))


def new_chain(stages: Sequence[Stage]) -> Any:
    """A native chain that is freed when it is collected."""
    if not all(isinstance(stage, Stage) for stage in stages):
        raise TypeError("a sampler is made of stages, such as TopK(40) and Greedy()")
    if [stage.picks for stage in stages] != [False] * (len(stages) - 1) + [True]:
        raise InputError("a sampler's last stage, and no other, must pick the token: Greedy or Dist")
    chain = ffi.gc(lib.llama_sampler_chain_init(lib.llama_sampler_chain_default_params()), lib.llama_sampler_free)
    for stage in stages:
        lib.llama_sampler_chain_add(chain, stage._native())
    return chain
