"""Small random models of more architectures, from their hyperparameters. The engine says which tensors they have."""

import ctypes

from patchq_engine.raw import LIB_DIR, ffi, lib
from support import tiny_models
from support.tiny_models import EMBD, FF, HEADS

WINDOW = 8

_EXPERTS = {"expert_count": 2, "expert_used_count": 2, "expert_feed_forward_length": 32}
_INDEXER = {"attention.indexer.head_count": 4, "attention.indexer.key_length": 128, "attention.indexer.top_k": 1024}
_STREAMS = {"hyper_connection.count": 4, "hyper_connection.sinkhorn_iterations": 2, "hyper_connection.epsilon": 1e-6}
_LAYER_NORM = {"attention.layer_norm_epsilon": 1e-5}
KEYS = {
    "bert": _LAYER_NORM
    | {"context_length": 64, "attention.causal": False, "pooling_type": 1, "tokenizer.ggml.token_type_count": 2}
    | {"tokenizer.ggml.add_eos_token": True},
    "cogvlm": {},
    "deepseek4": _EXPERTS
    | _INDEXER
    | _STREAMS
    | {
        "attention.head_count_kv": 1,
        "attention.key_length": 64,
        "attention.value_length": 64,
        "attention.q_lora_rank": 32,
        "attention.sliding_window": WINDOW,
        "attention.output_group_count": 2,
        "attention.output_lora_rank": 32,
        "attention.compress_ratios": [4, 128],
        "attention.compress_rope_freq_base": 160000.0,
        "rope.dimension_count": 32,
        "expert_shared_count": 1,
        "expert_weights_scale": 1.0,
        "expert_weights_norm": True,
        "expert_gating_func": 4,
        "swiglu_clamp_exp": 10.0,
        "hash_layer_count": 0,
    },
    "dflash": {"target_layers": [0, 1]},
    "gemma3": {"attention.sliding_window": WINDOW, "attention.sliding_window_pattern": 2},
    "gpt2": _LAYER_NORM | {"context_length": 64},
    "kimi-linear": _EXPERTS
    | {
        "attention.head_count": 2,
        "attention.head_count_kv": [1, 0],
        "attention.key_length": 96,
        "attention.value_length": 64,
        "attention.key_length_mla": 64,
        "attention.value_length_mla": 32,
        "attention.q_lora_rank": 32,
        "attention.kv_lora_rank": 64,
        "rope.dimension_count": 32,
        "ssm.conv_kernel": 4,
        "kda.head_dim": 32,
        "expert_shared_count": 1,
        "expert_gating_func": 2,
        "leading_dense_block_count": 1,
    },
    "lfm3": {
        "block_count": 3,
        "attention.head_count_kv": [HEADS, 0, HEADS],
        "attention.sliding_window": WINDOW,
        "attention.sliding_window_pattern": [0, 0, 1],
        "rope.freq_base_swa": 10000.0,
        "shortconv.l_cache": 3,
    },
    "minimax-01": _EXPERTS | {"expert_feed_forward_length": FF, "full_attention_interval": 2, "residual_scale": 1.0},
    "plamo2": {
        "attention.head_count": [HEADS, 0],
        "attention.head_count_kv": [HEADS, 0],
        "ssm.conv_kernel": 4,
        "ssm.inner_size": 2 * EMBD,
        "ssm.state_size": 128,
        "ssm.time_step_rank": 2,
        "ssm.group_count": 0,
    },
    "qwen4exp": _EXPERTS
    | _INDEXER
    | _STREAMS
    | {
        "expert_shared_feed_forward_length": 32,
        "hyper_connection.low_rank": 8,
        "attention.compress_ratios": [4, 4],
        "rope.dimension_sections": [2, 2, 4, 0],
        "full_attention_interval": 2,
        "ssm.conv_kernel": 4,
        "ssm.inner_size": 64,
        "ssm.state_size": 32,
        "ssm.time_step_rank": 2,
        "ssm.group_count": 2,
        "embedding_length_per_layer_input": EMBD // 2,
        "ple.layers": [0],
        "ple.ngram_size": 2,
        "ple.heads_per_ngram": 2,
        "ple.conv_kernel": 4,
        "ple.eos_token_id": 2,
        "ple.layer_multipliers": (1, 3),
        "ple.head_offsets": (0, 128),
        "ple.head_vocab_sizes": (128, 128),
    },
    "rwkv6": _LAYER_NORM
    | {"wkv.head_size": 32, "time_mix_extra_dim": 8, "time_decay_extra_dim": 12}
    | {"attention.head_count_kv": 0},
    "rwkv7": _LAYER_NORM
    | {"wkv.head_size": 32}
    | {f"attention.{name}_lora_rank": 12 for name in ("decay", "iclr", "value_residual_mix", "gate")},
    "t5": {"attention.relative_buckets_count": 8},
}
# The engine offers every optional tensor too.
_UNWANTED = (".scale", ".input_scale", ".k_scale", ".v_scale", "rope_factors", "cls")


class _ReadOptions(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


def write(path, architecture, **other_keys):
    keys = KEYS[architecture] | other_keys
    shapes = _shapes(tiny_models.write(path, architecture, keys, {}))
    wanted = {name: shape for name, shape in shapes.items() if not any(part in name for part in _UNWANTED)}
    return tiny_models.write(path, architecture, keys, wanted)


def _shapes(path):
    """Have the engine make a model from a file with no tensors, and note each that it asks to be filled."""
    ggml = ctypes.CDLL(str(next(LIB_DIR.glob("libggml-base.*"))))
    ggml.gguf_init_from_file.restype, ggml.ggml_get_name.restype = ctypes.c_void_p, ctypes.c_char_p
    metadata = ggml.gguf_init_from_file(bytes(path), _ReadOptions(True, None))
    shapes = {}

    @ffi.callback("void(struct ggml_tensor *, void *)")
    def note(tensor, _):
        pointer = ctypes.c_void_p(int(ffi.cast("uintptr_t", tensor)))
        sizes = ffi.cast("int64_t *", tensor) + 2  # after its type and its buffer
        shapes[ggml.ggml_get_name(pointer).decode()] = tuple(sizes[0 : ggml.ggml_n_dims(pointer)])

    params = lib.llama_model_default_params()
    params.devices = no_gpus = ffi.new("ggml_backend_dev_t[]", 1)  # noqa: F841 - it must outlive the call
    model = lib.llama_model_init_from_user(ffi.cast("struct gguf_context *", metadata), note, ffi.NULL, params)
    assert model, f"the engine refuses the hyperparameters of {path.name}"
    lib.llama_model_free(model)
    ggml.gguf_free(ctypes.c_void_p(metadata))
    return shapes
