"""Models with random weights, under 1 MB each, that reach every path the series touches."""

import gguf
import numpy as np

EMBD, FF, HEADS, HEAD, VOCAB = 64, 96, 4, 16, 259
# SYCL and CUDA take a delta-net head of 16, 32, 64 or 128, and Metal a multiple of 32.
STATE, GROUPS = 32, 2

_FFN = {"attn_norm": (EMBD,), "ffn_gate": (EMBD, FF), "ffn_up": (EMBD, FF), "ffn_down": (FF, EMBD)}
_ATTENTION = {f"attn_{name}": (EMBD, EMBD) for name in ("q", "k", "v", "output")}
_LLAMA_LAYER = _FFN | _ATTENTION | {"ffn_norm": (EMBD,)}


def write_llama(path, chat_template=None, first_token="<unk>", **keys):
    """Two attention layers."""
    return _write(path, "llama", keys, [_LLAMA_LAYER] * 2, chat_template=chat_template, first_token=first_token)


def write_long_rope(path):
    """A llama with one set of RoPE factors for sequences of up to 256 tokens, and another for longer ones."""
    keys = {"rope.scaling.type": "longrope", "rope.scaling.original_context_length": 256}
    factors = {"rope_factors_long": (HEAD // 2,), "rope_factors_short": (HEAD // 2,)}
    return _write(path, "llama", keys, [_LLAMA_LAYER] * 2, factors)


def write_qwen35(path, mtp=False, seed=7):
    """A gated delta net layer, whose state is recurrent, and an attention layer; `mtp` adds a drafting head."""
    inner = STATE * GROUPS
    shared = _FFN | {"post_attention_norm": (EMBD,)}
    delta = shared | {
        "attn_qkv": (EMBD, 3 * inner),
        "attn_gate": (EMBD, inner),
        "ssm_conv1d": (4, 3 * inner),
        "ssm_dt.bias": (GROUPS,),
        "ssm_a": (GROUPS,),
        "ssm_beta": (EMBD, GROUPS),
        "ssm_alpha": (EMBD, GROUPS),
        "ssm_norm": (STATE,),
        "ssm_out": (inner, EMBD),
    }
    full = shared | _ATTENTION | {"attn_q": (EMBD, 2 * EMBD), "attn_q_norm": (HEAD,), "attn_k_norm": (HEAD,)}
    keys = {
        "rope.dimension_sections": [2, 2, 4, 0],
        "ssm.conv_kernel": 4,
        "ssm.state_size": STATE,
        "ssm.group_count": GROUPS,
        "ssm.time_step_rank": GROUPS,
        "ssm.inner_size": inner,
        "full_attention_interval": 2,
    }
    if not mtp:
        return _write(path, "qwen35", keys, [delta, full], seed=seed)
    head = full | {"nextn.eh_proj": (2 * EMBD, EMBD), "nextn.enorm": (EMBD,), "nextn.hnorm": (EMBD,)}
    return _write(path, "qwen35", keys | {"nextn_predict_layers": 1}, [delta, full, head], seed=seed)


def write_eagle3(path, target_layers=(0, 1, 2)):
    """A drafter: an encoder of three target layers' inputs, and one decoder layer."""
    layer = _LLAMA_LAYER | {f"attn_{name}": (2 * EMBD, EMBD) for name in "qkv"} | {"attn_norm_2": (EMBD,)}
    keys = {"target_layers": list(target_layers), "target_hidden_size": EMBD}
    return _write(path, "eagle3", keys, [layer], {"fc": (3 * EMBD, EMBD)})


def write_reranker(path, **keys):
    """A causal model that gives each sequence a probability for each of two labels."""
    layer = _LLAMA_LAYER | {"attn_q_norm": (HEAD,), "attn_k_norm": (HEAD,)}
    keys |= {"pooling_type": gguf.PoolingType.RANK.value, "classifier.output_labels": ["yes", "no"]}
    return _write(path, "qwen3", keys, [layer] * 2, {"cls.output": (EMBD, 2)})


def write_lora(path, seed=3, architecture="llama", target="blk.0.ffn_down.weight", shape=(FF, EMBD), invocation=None):
    """An adapter of one matrix, and what it adds at a scale of 1. With `invocation` tokens it is an activated one."""
    random, rank = np.random.default_rng(seed), 4
    a, b = (random.normal(0, 0.3, size).astype(np.float32) for size in [(rank, shape[0]), (shape[1], rank)])
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", rank)
    if invocation:
        kinds = gguf.GGUFValueType
        writer.add_key_value("adapter.alora.invocation_tokens", invocation, kinds.ARRAY, kinds.UINT32)
    writer.add_tensor(f"{target}.lora_a", a)
    writer.add_tensor(f"{target}.lora_b", b)
    _finish(writer)
    return path, b @ a


def _write(path, architecture, keys, layers, extra_tensors=None, chat_template=None, first_token="<unk>", seed=7):
    shapes = {"token_embd": (EMBD, VOCAB), "output": (EMBD, VOCAB), **(extra_tensors or {}), "output_norm": (EMBD,)}
    shapes |= {f"blk.{i}.{name}": shape for i, layer in enumerate(layers) for name, shape in layer.items()}
    shapes = {name if name.endswith(("ssm_a", ".bias")) else f"{name}.weight": shape for name, shape in shapes.items()}
    return write(path, architecture, {"block_count": len(layers)} | keys, shapes, chat_template, first_token, seed)


def write(path, architecture, keys, shapes, chat_template=None, first_token="<unk>", seed=7, add_own=None):
    """A model with these hyperparameters besides the common ones, and a random tensor of each name and shape.

    `add_own(writer, name, shape)` may add a tensor by itself, and returns whether it did.
    """
    writer = gguf.GGUFWriter(path, architecture)
    common = {
        "context_length": 512,
        "embedding_length": EMBD,
        "block_count": 2,
        "feed_forward_length": FF,
        "attention.head_count": HEADS,
        "attention.head_count_kv": HEADS,
    }
    for key, value in (common | keys).items():
        _add_key(writer, key if key.startswith("tokenizer.") else f"{architecture}.{key}", value)
    writer.add_layer_norm_rms_eps(1e-5)

    if chat_template:
        writer.add_chat_template(chat_template)
    kinds = gguf.TokenType
    writer.add_tokenizer_model("llama")
    writer.add_token_list([first_token, "<s>", "</s>"] + [f"<0x{byte:02X}>" for byte in range(256)])
    writer.add_token_scores([0.0] * VOCAB)
    writer.add_token_types([kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL] + [kinds.BYTE] * 256)

    random = np.random.default_rng(seed)
    for name, shape in shapes.items():
        if add_own and add_own(writer, name, shape):
            continue
        data = random.normal(0, 0.15, shape[::-1]).astype(np.float32)
        if name.endswith(("norm", "norm.weight", "norm_2.weight", "scale.weight", "rope_freqs.weight")):
            data += 1
        if name.endswith("ssm_a"):  # a decay, so negative
            data = -np.abs(data)
        writer.add_tensor(name, data)
    _finish(writer)
    return path


def _add_key(writer, key, value):
    if isinstance(value, tuple):  # stands for an array of 64-bit numbers
        writer.add_key_value(key, value, gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.UINT64)
    else:
        kind = {list: "array", int: "uint32", float: "float32", bool: "bool", str: "string"}[type(value)]
        getattr(writer, f"add_{kind}")(key, value)


def _finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
