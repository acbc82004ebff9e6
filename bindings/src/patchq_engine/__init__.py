"""llama.cpp with patchq's series applied. `patchq_engine.raw` has the C API itself."""

from patchq_engine.batch import Batch, Row
from patchq_engine.context import Context
from patchq_engine.errors import (
    BusyError,
    ClosedError,
    ContextFullError,
    DecodeError,
    EngineError,
    InputError,
    ModelError,
    OutputError,
)
from patchq_engine.info import BuildInfo, Device, build_info
from patchq_engine.model import Model
from patchq_engine.stages import Dist, Greedy, Stage, Temperature, TopK

__all__ = [
    "Batch",
    "BuildInfo",
    "BusyError",
    "ClosedError",
    "Context",
    "ContextFullError",
    "DecodeError",
    "Device",
    "Dist",
    "EngineError",
    "Greedy",
    "InputError",
    "Model",
    "ModelError",
    "OutputError",
    "Row",
    "Stage",
    "Temperature",
    "TopK",
    "build_info",
]
