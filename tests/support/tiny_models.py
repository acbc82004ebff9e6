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


def write_eagle3(path):
    """A drafter: an encoder of three target layers' inputs, and one decoder layer."""
    layer = _LLAMA_LAYER | {f"attn_{name}": (2 * EMBD, EMBD) for name in "qkv"} | {"attn_norm_2": (EMBD,)}
    keys = {"target_layers": [0, 1, 2], "target_hidden_size": EMBD}
    return _write(path, "eagle3", keys, [layer], {"fc": (3 * EMBD, EMBD)})


def _write(path, architecture, keys, layers, extra_tensors=None, chat_template=None, first_token="<unk>", seed=7):
    writer = gguf.GGUFWriter(path, architecture)
    common = {
        "context_length": 512,
        "embedding_length": EMBD,
        "block_count": len(layers),
        "feed_forward_length": FF,
        "attention.head_count": HEADS,
        "attention.head_count_kv": HEADS,
    }
    for key, value in (common | keys).items():
        (writer.add_array if isinstance(value, list) else writer.add_uint32)(f"{architecture}.{key}", value)
    writer.add_layer_norm_rms_eps(1e-5)

    if chat_template:
        writer.add_chat_template(chat_template)
    kinds = gguf.TokenType
    writer.add_tokenizer_model("llama")
    writer.add_token_list([first_token, "<s>", "</s>"] + [f"<0x{byte:02X}>" for byte in range(256)])
    writer.add_token_scores([0.0] * VOCAB)
    writer.add_token_types([kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL] + [kinds.BYTE] * 256)

    shapes = {"token_embd": (EMBD, VOCAB), "output": (EMBD, VOCAB), **(extra_tensors or {}), "output_norm": (EMBD,)}
    shapes |= {f"blk.{i}.{name}": shape for i, layer in enumerate(layers) for name, shape in layer.items()}
    random = np.random.default_rng(seed)
    for name, shape in shapes.items():
        data = random.normal(0, 0.15, shape[::-1]).astype(np.float32)
        if name.endswith(("norm", "norm_2")):
            data += 1
        if name.endswith("ssm_a"):  # a decay, so negative
            data = -np.abs(data)
        writer.add_tensor(name if name.endswith(("ssm_a", ".bias")) else f"{name}.weight", data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
