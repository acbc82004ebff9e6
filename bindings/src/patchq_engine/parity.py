"""Compare speculative with serial decoding on a real model, and tell a near tie from a fault."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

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
class Comparison:
    name: str
    tokens: int
    serial_tokens_per_second: float
    speculative_tokens_per_second: float
    drafted: int
    accepted: int
    replayed: int
    difference: Difference | None


def default_tie(model: Model) -> float:
    """Batched and one-token logits differ by rounding: by under 0.005 with float weights, and up to 0.6 with quantized
    ones, whose activations are rounded too. Two logits may each move by that much."""
    is_float = lib.llama_model_ftype(model.raw) & ~lib.LLAMA_FTYPE_GUESSED in (
        lib.LLAMA_FTYPE_ALL_F32,
        lib.LLAMA_FTYPE_MOSTLY_F16,
    )
    return 0.02 if is_float else 1.25


def prompt_tokens(model: Model, text: str) -> list[int]:
    if model.chat_template:
        return chat_tokens(model, [{"role": "user", "content": text}])
    return model.vocab.tokenize(text)


def compare(
    context: Context, name: str, prompt: list[int], count: int, drafter: Drafter | None, windows: int, tie: float
) -> Comparison:
    """Both runs are greedy, and neither may end early. The serial one is a plain loop, with no verifier in it."""
    sampler = Sampler(context.model, IgnoreEos(), Greedy())
    serial, serial_seconds = _timed(lambda: list(_serial(context, prompt, count, sampler)))
    generation = generate(context, prompt, count, sampler=sampler, drafter=drafter, windows=windows)
    speculative, speculative_seconds = _timed(lambda: generation.finish().tokens)

    difference = None
    for position, (expected, found) in enumerate(zip(serial, speculative, strict=True)):
        if expected != found:
            list(_serial(context, prompt, position + 1, sampler))
            margin = float(context.logits(-1)[expected] - context.logits(-1)[found])
            difference = Difference(position, expected, found, margin, margin <= tie)
            break
    counts = generation.counts
    speeds = count / serial_seconds, count / speculative_seconds
    return Comparison(name, count, *speeds, counts.drafted, counts.accepted, counts.replayed, difference)


def _serial(context: Context, prompt: list[int], count: int, sampler: Sampler) -> Iterator[int]:
    context.memory.clear()
    tokens = prompt
    for _ in range(count):
        context.decode(tokens)
        tokens = [sampler.pick(context.logits(-1))]
        yield tokens[0]


def _timed(run: Callable[[], list[int]]) -> tuple[list[int], float]:
    started = time.perf_counter()
    return run(), time.perf_counter() - started
