"""What the bindings raise."""

import math
import operator
from typing import SupportsIndex

INT32_MAX = 2**31 - 1


class EngineError(Exception):
    """The base of the others. Raised itself when the engine cannot make a context."""


class DeviceError(EngineError):
    """A GPU wheel has no GPU and the CPU was not asked for, or the CPU is too old for the build."""


class ModelError(EngineError):
    """A model's or an adapter's file is not GGUF, or is truncated or damaged."""


class InputError(EngineError, ValueError):
    """A token, position, sequence or option is out of range, or does not suit the model. Nothing has changed."""


class OutputError(EngineError, LookupError):
    """The last batch did not produce what was asked for."""


class DecodeError(EngineError):
    """The engine failed on a batch. Ask `context.memory` what was kept. `status` is what `llama_process` returned."""

    def __init__(self, message: str, status: int = -1) -> None:
        super().__init__(message)
        self.status = status


class ContextFullError(DecodeError):
    """The batch does not fit into the context's memory. Nothing has changed, and the last outputs can still be read."""


class AbortedError(DecodeError):
    """The decode was stopped part way. Each sequence goes on from `memory.next_position`."""


class SamplerError(EngineError):
    """A grammar cannot be parsed or forbids the token, a schema cannot be enforced, or no token can be picked."""


class HistoryError(EngineError):
    """A verifier's history, sampler and memory disagree, or it was rewound past its start. Nothing has changed."""


class ClosedError(EngineError):
    """The object, or the model behind it, has been closed, or a generation has failed or lost its sequence."""


class BusyError(EngineError):
    """Another thread is in a call on the object. Threads may share a model, each with its own context."""


def in_range(name: str, value: SupportsIndex, low: int, high: int) -> int:
    number = operator.index(value)
    if not low <= number <= high:
        raise InputError(f"{name} must be from {low} to {high}, not {number}")
    return number


def real_in_range(name: str, value: float, low: float, high: float = 1e30) -> float:
    if not (math.isfinite(value) and low <= value <= high):
        raise InputError(f"{name} must be from {low:g} to {high:g}, not {value}")
    return value
