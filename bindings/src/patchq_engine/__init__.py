"""llama.cpp with patchq's series applied. `patchq_engine.raw` has the C API itself."""

from patchq_engine._params import Rope
from patchq_engine._run import Piece
from patchq_engine.adapter import Adapter
from patchq_engine.batch import Batch, Row
from patchq_engine.chat import chat_text, chat_tokens, chat_turn
from patchq_engine.context import Context
from patchq_engine.devices import Backend, Device
from patchq_engine.drafters import Drafter, ModelDrafter, NgramDrafter
from patchq_engine.embedding import embed
from patchq_engine.errors import (
    AbortedError,
    BusyError,
    ClosedError,
    ContextFullError,
    DecodeError,
    DeviceError,
    EngineError,
    HistoryError,
    InputError,
    ModelError,
    OutputError,
    SamplerError,
)
from patchq_engine.generation import Generation, generate, generate_together
from patchq_engine.info import BuildInfo, build_info
from patchq_engine.logprobs import Logprobs
from patchq_engine.many import generate_many
from patchq_engine.memory import Memory
from patchq_engine.model import Model
from patchq_engine.sampler import Sampler
from patchq_engine.schema import json_grammar
from patchq_engine.scoring import score
from patchq_engine.stages import (
    AdaptiveP,
    Dist,
    Dry,
    Greedy,
    IgnoreEos,
    LogitBias,
    MinP,
    Penalties,
    Stage,
    Temperature,
    TopK,
    TopP,
)
from patchq_engine.verifier import Counts, Verifier, Window
from patchq_engine.vocab import Vocab

__all__ = [
    "AbortedError",
    "Adapter",
    "AdaptiveP",
    "Backend",
    "Batch",
    "BuildInfo",
    "BusyError",
    "ClosedError",
    "Context",
    "ContextFullError",
    "Counts",
    "DecodeError",
    "Device",
    "DeviceError",
    "Dist",
    "Drafter",
    "Dry",
    "EngineError",
    "Generation",
    "Greedy",
    "HistoryError",
    "IgnoreEos",
    "InputError",
    "LogitBias",
    "Logprobs",
    "Memory",
    "MinP",
    "Model",
    "ModelDrafter",
    "ModelError",
    "NgramDrafter",
    "OutputError",
    "Penalties",
    "Piece",
    "Rope",
    "Row",
    "Sampler",
    "SamplerError",
    "Stage",
    "Temperature",
    "TopK",
    "TopP",
    "Verifier",
    "Vocab",
    "Window",
    "build_info",
    "chat_text",
    "chat_tokens",
    "chat_turn",
    "embed",
    "generate",
    "generate_many",
    "generate_together",
    "json_grammar",
    "score",
]
