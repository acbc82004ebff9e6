"""Compare speculative with serial decoding on a real model: bit for bit in exact mode, else against its rounding."""

import tempfile
import time
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from patchq_engine import _rounding
from patchq_engine._outputs import Floats
from patchq_engine._tap import Tap
from patchq_engine.chat import chat_tokens
from patchq_engine.context import Context
from patchq_engine.drafters import Drafter
from patchq_engine.generation import generate
from patchq_engine.model import Model
from patchq_engine.raw import lib
from patchq_engine.sampler import Sampler
from patchq_engine.stages import Greedy, IgnoreEos

PROMPTS = {
    "prose": "Explain why the sky is blue, and why a sunset is red.",
    "code": "Write a Python class for a binary search tree, with insert, search and delete.",
    "maths": "A train goes 180 km in 2 hours, then 120 km in 90 minutes. Find its mean speed, step by step.",
    "edit": (
        "Rename the variable s to total in this code, and give the whole code again.\n\n"
        "def mean(values):\n    s = 0\n    for value in values:\n        s += value\n    return s / len(values)\n\n"
        "def variance(values):\n    m = mean(values)\n    s = 0\n    for value in values:\n"
        "        s += (value - m) ** 2\n    return s / len(values)\n"
    ),
    "story": "Write a story about a lighthouse keeper who finds a map in a bottle.",
}


@dataclass(frozen=True)
class Difference:
    position: int  # among the new tokens
    serial: int
    speculative: int
    margin: float  # by how much the serial token's logit is above the other's, in the serial run
    near_tie: bool


@dataclass(frozen=True)
class Logits:
    verdict: Literal["same bits", "within rounding", "different", "cannot tell"]
    position: int | None  # of the first row that is different
    distance: float | None  # the largest of a row from the serial one; None if one is missing or not a number
    rounding: float | None  # the same for plain batches, where that was measured


@dataclass(frozen=True)
class Comparison:
    name: str
    tokens: int
    serial_tokens_per_second: float
    speculative_tokens_per_second: float
    drafted: int
    accepted: int
    replayed: int
    difference: Difference | None  # the first that is no near tie, or else the first
    logits: Logits

    @property
    def ok(self) -> bool:
        tokens_ok = self.difference is None or self.difference.near_tie
        return tokens_ok and self.logits.verdict in ("same bits", "within rounding")


def default_tie(model: Model) -> float:
    """Return the largest margin that counts as a near tie outside exact mode.

    Quantized weights get more, as their activations are rounded again in each layer.
    """
    if _has_float_weights(model):
        return 0.02
    return 1.25


def _has_float_weights(model: Model) -> bool:
    file_type = lib.llama_model_ftype(model.raw) & ~lib.LLAMA_FTYPE_GUESSED
    return file_type in (lib.LLAMA_FTYPE_ALL_F32, lib.LLAMA_FTYPE_MOSTLY_F16)


def prompt_tokens(model: Model, text: str) -> list[int]:
    if model.chat_template:
        return chat_tokens(model, [{"role": "user", "content": text}])
    return model.vocab.tokenize(text)


def compare(
    context: Context, name: str, prompt: list[int], count: int, drafter: Drafter | None, windows: int, tie: float
) -> Comparison:
    """Decode greedily in a plain loop, then make a speculative run take the same tokens, and compare every row."""
    with tempfile.TemporaryFile() as file:  # a row can take 1 MB
        serial = _Serial(context, prompt, np.memmap(file, np.float32, "w+", shape=(count, context.model.n_vocab)))
        follower = _Follower(serial)
        tap = Tap(follower.see)
        sampler = Sampler(context.model, tap, Greedy())
        context.memory.clear()
        started = time.perf_counter()
        generation = generate(context, prompt, count, sampler=sampler, drafter=drafter, windows=windows).finish()
        seconds = time.perf_counter() - started - follower.seconds
        follower.check_result(generation.tokens)
        logits = _judge(context, prompt, serial, follower)

    may_tie = not context.exact and logits.verdict == "within rounding"
    differences = [replace(found, near_tie=may_tie and found.margin <= tie) for found in follower.differences]
    worst = min(differences, key=lambda difference: difference.near_tie, default=None)
    counts = generation.counts
    speeds = count / serial.seconds, count / seconds
    return Comparison(name, count, *speeds, counts.drafted, counts.accepted, counts.replayed, worst, logits)


class _Serial:
    """A run of a plain loop with no verifier in it, which fills `logits`. It cannot end early."""

    def __init__(self, context: Context, prompt: list[int], logits: Floats) -> None:
        self.logits = logits
        self.sampler = Sampler(context.model, IgnoreEos(), Greedy())
        self.tokens: list[int] = []
        self.seconds = 0.0
        context.memory.clear()
        for row in logits:
            started = time.perf_counter()
            context.decode(self.tokens[-1:] or prompt)
            found = context.logits(-1)
            self.tokens.append(self.sampler.pick(found))
            self.seconds += time.perf_counter() - started
            row[:] = found


class _Follower:
    """Compares each row that a speculative run samples from with the serial one, and makes it pick the serial token."""

    def __init__(self, serial: _Serial) -> None:
        self._serial = serial
        self.distances: list[float] = []
        self.other_bits: list[int] = []  # the positions whose logits are not the serial ones
        self.differences: list[Difference] = []
        self.seconds = 0.0

    def see(self, logits: Floats) -> None:
        started = time.perf_counter()
        position = len(self.distances)
        if position >= len(self._serial.tokens):
            return
        expected = self._serial.logits[position]
        token = self._serial.tokens[position]
        if np.array_equal(logits.view(np.uint32), expected.view(np.uint32)):
            self.distances.append(0.0)
        else:
            self.other_bits.append(position)
            self.distances.append(_rounding.distance(logits, expected))
            if np.isfinite(self.distances[-1]):
                self._note_choice(position, self._serial.sampler.pick(logits))
        logits[:] = -np.inf
        logits[token] = 0
        self.seconds += time.perf_counter() - started

    def check_result(self, tokens: list[int]) -> None:
        """Count it as a fault if the run did not hand out the tokens that it was made to pick, each from a row."""
        for position, token in enumerate(self._serial.tokens):
            if position >= min(len(self.distances), len(tokens)) or tokens[position] != token:
                self.distances[position:] = [np.inf]
                self.other_bits.append(position)
                if position < len(tokens):
                    self._note_choice(position, tokens[position])
                return

    def _note_choice(self, position: int, own: int) -> None:
        token = self._serial.tokens[position]
        expected = self._serial.logits[position]
        if own != token:
            self.differences.append(Difference(position, token, own, float(expected[token] - expected[own]), False))


def _judge(context: Context, prompt: list[int], serial: _Serial, follower: _Follower) -> Logits:
    largest = max(follower.distances)
    distance = None
    if np.isfinite(largest):
        distance = largest
    if not follower.other_bits:
        return Logits("same bits", None, distance, None)
    if context.exact or distance is None:
        return Logits("different", min(follower.other_bits), distance, None)
    quantized = not _has_float_weights(context.model)
    rounding = _rounding.measure(context, prompt, serial.tokens, serial.logits, quantized=quantized)
    measured = None
    if np.isfinite(rounding.largest):
        measured = rounding.largest
    position = rounding.first_beyond(follower.distances)
    if position is not None:
        return Logits("different", position, distance, measured)
    return Logits("within rounding" if rounding.can_tell else "cannot tell", None, distance, measured)
