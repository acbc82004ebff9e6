"""Make a native context from checked options."""

from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from patchq_engine._cores import usable_cores
from patchq_engine._log import because, engine_call, make_interruptible
from patchq_engine.errors import INT32_MAX, EngineError, InputError, in_range, real_in_range
from patchq_engine.raw import lib

T = TypeVar("T")

CacheType = Literal["f32", "f16", "bf16", "q8_0", "q4_0"]
Pooling = Literal["none", "mean", "cls", "last"]

_CACHE_TYPES = {name: getattr(lib, f"GGML_TYPE_{name.upper()}") for name in ("f32", "f16", "bf16", "q8_0", "q4_0")}
_POOLINGS = {
    name: getattr(lib, f"LLAMA_POOLING_TYPE_{(name or 'unspecified').upper()}")
    for name in (None, "none", "mean", "cls", "last")
}
_FLASH_ATTENTION = {
    None: lib.LLAMA_FLASH_ATTN_TYPE_AUTO,
    False: lib.LLAMA_FLASH_ATTN_TYPE_DISABLED,
    True: lib.LLAMA_FLASH_ATTN_TYPE_ENABLED,
}
_ROPE_SCALINGS = {
    None: lib.LLAMA_ROPE_SCALING_TYPE_UNSPECIFIED,
    "none": lib.LLAMA_ROPE_SCALING_TYPE_NONE,
    "linear": lib.LLAMA_ROPE_SCALING_TYPE_LINEAR,
    "yarn": lib.LLAMA_ROPE_SCALING_TYPE_YARN,
}


@dataclass(frozen=True)
class Rope:
    """How positions are rotated. What is left out comes from the model.

    Args:
        factor: How many times longer than its training length the model's reach is made.
        base: The base frequency.
    """

    scaling: Literal["none", "linear", "yarn"] | None = None
    factor: float | None = None
    base: float | None = None


@dataclass(frozen=True)
class Params:
    """The options of a context, as `Context` documents them."""

    n_ctx: int = 256
    n_batch: int = 8
    n_ubatch: int = 8
    n_seq_max: int = 1
    n_rs_seq: int = 0
    n_threads: int | None = 1
    kv_unified: bool = False
    cache_type: CacheType = "f16"
    flash_attention: bool | None = None
    embeddings: bool = False
    pooling: Pooling | None = "none"
    swa_full: bool = True
    rope: Rope | None = None


def _choice(name: str, value: T, choices: dict[T, int]) -> int:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices[value]


def _set_rope(params: Any, rope: Rope) -> None:
    params.rope_scaling_type = _choice("the RoPE scaling", rope.scaling, _ROPE_SCALINGS)
    if rope.factor is not None:
        if rope.scaling not in ("linear", "yarn"):
            raise InputError("a RoPE factor needs the scaling 'linear' or 'yarn'")
        params.rope_freq_scale = 1 / real_in_range("the RoPE factor", rope.factor, 1, 1024)
    if rope.base is not None:
        params.rope_freq_base = real_in_range("the RoPE base", rope.base, 2)


def new_context(model: Any, given: Params, *, quiet: bool = False, on_node: Any = None) -> Any:
    params = lib.llama_context_default_params()
    if on_node:
        params.cb_eval = on_node
    params.n_ctx = in_range("n_ctx", given.n_ctx, 0, INT32_MAX // 2) or lib.llama_model_n_ctx_train(model)
    params.n_batch = min(in_range("n_batch", given.n_batch, 1, INT32_MAX), params.n_ctx)
    params.n_ubatch = min(in_range("n_ubatch", given.n_ubatch, 1, INT32_MAX), params.n_batch)
    params.n_seq_max = in_range(
        "n_seq_max", given.n_seq_max, 1, min(lib.llama_max_parallel_sequences(), params.n_batch)
    )
    params.n_rs_seq = in_range("n_rs_seq", given.n_rs_seq, 0, max(params.n_ubatch - 2, 0))
    if given.n_threads is None:
        threads = min(usable_cores(), 8)
    else:
        threads = given.n_threads
    params.n_threads = params.n_threads_batch = in_range("n_threads", threads, 1, lib.GGML_MAX_N_THREADS)
    params.kv_unified = bool(given.kv_unified)
    params.type_k = params.type_v = _choice("cache_type", given.cache_type, _CACHE_TYPES)
    params.flash_attn_type = _choice("flash_attention", given.flash_attention, _FLASH_ATTENTION)
    params.embeddings = bool(given.embeddings)
    params.pooling_type = _choice("pooling", given.pooling, _POOLINGS)
    params.swa_full = bool(given.swa_full)
    _set_rope(params, given.rope or Rope())
    with engine_call(quiet=quiet) as errors:
        context = lib.patchq_new_context(model, params)
    if not context:
        raise EngineError(f"the engine cannot make this context, for this model or on this device:{because(errors)}")
    make_interruptible(context)
    return context
