"""On SYCL in exact mode, a row has the same bits in any batch, and the values that the CPU backend gives."""

import numpy as np
import pytest

from patchq_engine import Context, Model
from support import tiny_models, weight_types
from support.device import DEVICE, load_on_device
from support.exact import (
    CACHES,
    assert_same_among_others,
    assert_same_beside_nan,
    assert_same_bits,
    assert_same_embeddings_in_one_batch,
    assert_same_with_cells_out_of_order,
    exact_context,
    logits_in_batches,
    random_tokens,
    serial_logits,
)
from support.sycl import engine, needs_sycl, selector
from support.tiny_models import EMBD, VOCAB

pytestmark = needs_sycl

# One row, each remainder of a tile, and both sides of the sizes at which the default changes its kernel.
SIZES = [1, 2, 3, 4, 5, 9, 34]
TOKENS = random_tokens(sum(SIZES))

TYPES = ["f16", "q8_0", "q4_0", "q2_K", "q3_K", "q4_K", "q5_K", "q6_K"]
TYPES += ["f32", "bf16", "q4_1", "q5_0", "q5_1", "iq4_nl"]  # a K-quant file has some of these too


@pytest.fixture(params=[True, False], ids=["flash", "plain"])
def attention(request):
    return {"flash_attention": request.param}


def assert_near_the_cpus(found, path, tolerance, tokens=TOKENS, **options):
    with Model(path, device="CPU") as model:
        expected = logits_in_batches(Context(model, n_threads=1, **options), tokens, [len(tokens)])
    assert np.std(found - expected) < tolerance * np.std(expected)


def logits_in_any_batch(model, tokens=TOKENS, **options):
    found = logits_in_batches(exact_context(model, **options), tokens, SIZES)
    assert_same_bits(found, serial_logits(model, tokens, **options))
    return found


def test_cells_out_of_order(llama, attention):
    assert_same_with_cells_out_of_order(llama, TOKENS, SIZES, first=21, kept=40, **attention)


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("experts", [False, True], ids=["dense", "experts"])
def test_each_type_of_weights(tmp_path, name, experts):
    """The true values come from the same weights in F32."""
    tokens, options = TOKENS[:24], {"cache_type": "f32", "flash_attention": False}
    with load_on_device(weight_types.write(tmp_path / "m.gguf", name, experts=experts)) as model:
        found = logits_in_any_batch(model, tokens, **options)
    as_floats = weight_types.write(tmp_path / "f.gguf", name, experts=experts, as_floats=True)
    assert_near_the_cpus(found, as_floats, 1e-4, tokens, **options)


@pytest.mark.parametrize(("flash_attention", "cache_type"), CACHES)
def test_each_type_of_cache(tmp_path, flash_attention, cache_type):
    """The CPU rounds the queries to the cache's type, or to Q8_0."""
    options = {"flash_attention": flash_attention, "cache_type": cache_type}
    path = weight_types.write(tmp_path / "m.gguf", "f32")
    with load_on_device(path) as model:
        found = logits_in_any_batch(model, **options)
    assert_near_the_cpus(found, path, {"f32": 1e-4, "f16": 2e-3, "q4_0": 0.1}.get(cache_type, 0.02), **options)


def test_a_long_cache_in_micro_batches(llama, attention):
    tokens = random_tokens(530)
    found = logits_in_batches(exact_context(llama, n_ubatch=100, **attention), tokens, [250, *SIZES, 210, 1])
    assert_same_bits(found, logits_in_batches(exact_context(llama, **attention), tokens, [530]))


@pytest.mark.parametrize("name", ["qwen35", "kimi-linear", "plamo2", "mamba", "lfm3", "gemma3", "gpt2"])
def test_recurrent_and_other_layers(request, tiny, tmp_path, name):
    if name == "mamba":
        model = load_on_device(write_mamba(tmp_path / "m.gguf"))
    else:
        model = request.getfixturevalue(name) if name == "qwen35" else tiny(name)
    assert_near_the_cpus(logits_in_any_batch(model, cache_type="f32"), model.path, 1e-3, cache_type="f32")


def write_mamba(path):
    """Its states decay value by value, for which the backend has no default kernel."""
    inner, state, rank = 2 * EMBD, 16, 4
    keys = {"block_count": 1, "ssm.conv_kernel": 4, "ssm.inner_size": inner, "ssm.state_size": state}
    layer = {
        "attn_norm.weight": (EMBD,),
        "ssm_in.weight": (EMBD, 2 * inner),
        "ssm_conv1d.weight": (4, inner),
        "ssm_conv1d.bias": (inner,),
        "ssm_x.weight": (inner, rank + 2 * state),
        "ssm_dt.weight": (rank, inner),
        "ssm_dt.bias": (inner,),
        "ssm_a": (state, inner),
        "ssm_d": (inner,),
        "ssm_out.weight": (inner, EMBD),
    }
    shapes = {"token_embd.weight": (EMBD, VOCAB), "output_norm.weight": (EMBD,)}
    shapes |= {f"blk.0.{name}": shape for name, shape in layer.items()}
    return tiny_models.write(path, "mamba", keys | {"ssm.time_step_rank": rank}, shapes)


@pytest.mark.parametrize("name", ["qwen35", "plamo2"])
def test_a_recurrent_state_that_is_rolled_back_copied_or_loaded(request, tiny, name):
    model = request.getfixturevalue(name) if name == "qwen35" else tiny(name)
    expected = serial_logits(model, TOKENS[:20])
    context = exact_context(model, n_seq_max=3, n_rs_seq=3)
    context.decode(TOKENS[:8])
    context.decode([TOKENS[8], 5, 6])
    if not context.memory.truncate(0, 9):  # not every architecture keeps snapshots
        assert name != "qwen35"
        context = exact_context(model, n_seq_max=3)
        context.decode(TOKENS[:9])
    assert_same_bits(logits_in_batches(context, TOKENS[9:12], [3]), expected[9:12])
    context.memory.copy(0, 1)
    context.memory.load(context.memory.save(0), 2)
    for seq in range(3):
        assert_same_bits(logits_in_batches(context, TOKENS[12:20], [seq + 3], seq=seq), expected[12:])


@pytest.mark.parametrize("kv_unified", [False, True])
@pytest.mark.parametrize("name", ["llama", "qwen35"])
def test_among_other_sequences(request, name, attention, kv_unified):
    context = exact_context(request.getfixturevalue(name), n_seq_max=3, kv_unified=kv_unified, **attention)
    assert_same_among_others(context, 25, SIZES, **attention)


def test_a_neighbour_that_is_not_finite(tmp_path, attention):
    assert_same_beside_nan(tmp_path / "m.gguf", load_on_device, TOKENS[:10], **attention)


def test_embeddings_packed_into_one_batch(tiny, attention):
    assert_same_embeddings_in_one_batch(tiny("bert"), [5, 37, 1, 20], pooling="mean", **attention)


@pytest.mark.parametrize("windows", [1, 2])
def test_parity(qwen35, tmp_path, windows):
    """The drafter is another model, so most guesses are wrong, and the recurrent state is taken back."""
    drafter = tiny_models.write_qwen35(tmp_path / "drafter.gguf", seed=8)
    options = ["--exact", f"--windows={windows}", f"--draft={drafter}", "--tokens=8"]
    result = engine("parity", qwen35.path, *options, **selector())
    assert (result["ok"], result["exact"], result["devices"]) == (True, True, [DEVICE])
    assert {prompt["logits"]["verdict"] for prompt in result["prompts"]} == {"same bits"}
    assert sum(prompt["drafted"] for prompt in result["prompts"]) > 0
