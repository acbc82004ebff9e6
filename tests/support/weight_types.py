"""Small models whose matrices have any of ggml's types.

The quantizers of some types take seconds to start, and need an importance matrix. So blocks are drawn as random bytes,
and those are kept that stand for values of a sensible size. That also reaches codes which no quantizer picks.
"""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p

import numpy as np

from patchq_engine.raw import LIB_DIR, lib
from support import tiny_models

EMBD, FF, HEADS, KV_HEADS, EXPERTS = 256, 512, 4, 2, 4


class _Traits(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("block_size", c_int64),
        ("interleave", c_int64),
        ("size", c_size_t),
        ("is_quantized", c_bool),
        ("to_float", CFUNCTYPE(None, c_void_p, c_void_p, c_int64)),
    )


def _read_types():
    """Every type that the engine can turn into floats, by name, and so every type that weights can have but F32."""
    ggml = ctypes.CDLL(next(LIB_DIR.glob("libggml-base.*")))
    ggml.ggml_get_type_traits.restype, ggml.ggml_get_type_traits.argtypes = POINTER(_Traits), [c_int]
    found = {number: ggml.ggml_get_type_traits(number).contents for number in range(lib.GGML_TYPE_COUNT)}
    return {traits.name.decode(): (number, traits) for number, traits in found.items() if traits.to_float}


_TYPES = _read_types()
NAMES = ["f32", *_TYPES]
REPACKED = ["q4_0", "q4_K", "iq4_nl", "mxfp4"]  # with AVX2


def _to_floats(blocks, traits):
    values = np.empty((len(blocks), traits.block_size), np.float32)
    traits.to_float(blocks.ctypes.data, values.ctypes.data, values.size)
    return values


def _sensible_blocks(traits, random):
    blocks = random.integers(-128, 128, (20_000, traits.size), np.int8)
    with np.errstate(all="ignore"):
        values = _to_floats(blocks, traits)
        size, mean = np.sqrt(np.square(values).mean(axis=1)), np.abs(values.mean(axis=1))
        return blocks[(size > 0.02) & (size < 0.12) & (mean < 0.5 * size if traits.block_size > 1 else True)]


def bytes_per_weight(name):
    return 4 if name == "f32" else _TYPES[name][1].size / _TYPES[name][1].block_size


def matrix_writer(name, as_floats=False):
    """An `add_own` for `tiny_models.write`, which gives the layers' matrices and the output this type."""
    random = np.random.default_rng(11)
    number, traits = _TYPES["f16" if name == "f32" else name]
    pool = _sensible_blocks(traits, random)

    def add_matrix(writer, tensor, shape):
        if len(shape) == 1 or tensor.startswith("token_embd") or "gate_inp" in tensor:
            return False
        blocks = random.choice(pool, np.prod(shape) // traits.block_size)
        if as_floats or name == "f32":
            writer.add_tensor(tensor, _to_floats(blocks, traits).reshape(shape[::-1]))
        else:
            writer.add_tensor(tensor, blocks, raw_shape=shape[::-1], raw_dtype=number)
        return True

    return add_matrix


def write(path, name, *, experts=False, as_floats=False):
    """A llama with grouped queries. With `as_floats` it has the same values, in F32.

    Its output has 259 rows, which the engine cannot repack, and its other matrices have a number that it can.
    """
    kv_width = EMBD // HEADS * KV_HEADS
    layer = {"attn_norm": (EMBD,), "attn_q": (EMBD, EMBD), "attn_k": (EMBD, kv_width), "attn_v": (EMBD, kv_width)}
    layer |= {"attn_output": (EMBD, EMBD), "ffn_norm": (EMBD,)}
    ffn = {"ffn_gate": (EMBD, FF), "ffn_up": (EMBD, FF), "ffn_down": (FF, EMBD)}
    keys = {"context_length": 2048, "embedding_length": EMBD, "feed_forward_length": FF}
    keys |= {"attention.head_count": HEADS, "attention.head_count_kv": KV_HEADS}
    if experts:
        ffn = {f"{part}_exps": (*shape, EXPERTS) for part, shape in ffn.items()} | {"ffn_gate_inp": (EMBD, EXPERTS)}
        keys |= {"expert_count": EXPERTS, "expert_used_count": 2}
    shapes = {"token_embd": (EMBD, tiny_models.VOCAB), "output": (EMBD, tiny_models.VOCAB), "output_norm": (EMBD,)}
    shapes |= {f"blk.{index}.{part}": shape for index in range(2) for part, shape in (layer | ffn).items()}

    shapes = {f"{tensor}.weight": shape for tensor, shape in shapes.items()}
    return tiny_models.write(path, "llama", keys, shapes, add_own=matrix_writer(name, as_floats))
