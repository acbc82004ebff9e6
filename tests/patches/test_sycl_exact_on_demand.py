"""A context on SYCL is exact only on demand, and what its kernels do not cover is refused with the reason."""

import gguf
import numpy as np
import pytest

from patchq_engine import Adapter, Batch, Context, EngineError, Greedy, InputError
from patchq_engine._exact import lib as exact_lib
from patchq_engine.raw import ffi, lib
from support import tiny_models, weight_types
from support.device import DEVICE, load_on_device
from support.exact import assert_same_bits, exact_context, logits_in_batches, random_tokens, serial_logits
from support.sycl import needs_sycl

pytestmark = needs_sycl

TOKENS = random_tokens(12)


@pytest.fixture
def policy_on():
    exact_lib.llama_set_exact_policy(exact_lib.LLAMA_EXACT_POLICY_ON)
    yield
    exact_lib.llama_set_exact_policy(exact_lib.LLAMA_EXACT_POLICY_AUTO)


@pytest.fixture
def uncovered(tmp_path):
    with load_on_device(weight_types.write(tmp_path / "m.gguf", "mxfp4")) as model:
        yield model


def test_a_type_with_no_kernel_is_refused(uncovered):
    with pytest.raises(InputError, match=rf"on {DEVICE}, MUL_MAT of mxfp4 \(\w+-0\) has no exact kernel"):
        Context(uncovered, exact=True)


def test_products_that_the_default_leaves_to_the_cpu_stay_on_the_device(llama):
    """The default has no kernel for the keys of several caches at once, though it has for those of one."""
    context, batch = exact_context(llama, n_seq_max=2, flash_attention=False), Batch()
    for seq in range(2):
        for token in TOKENS:
            batch.add(token, seq, output=True)
    context.decode(batch)
    assert_same_bits(context.logits()[: len(TOKENS)], serial_logits(llama, TOKENS, flash_attention=False))


def test_it_is_off_unless_demanded(llama):
    assert [Context(llama, exact=exact).exact for exact in (None, True, False)] == [False, True, False]


def test_the_policy_demands_it(llama, uncovered, policy_on):
    assert Context(llama).exact
    with pytest.raises(EngineError, match="has no exact kernel"):
        Context(uncovered)


def test_turning_it_off_brings_the_default_kernels_back(llama):
    switched = Context(llama, exact=True, flash_attention=False)
    assert exact_lib.llama_set_exact(switched.raw, False)
    contexts = switched, Context(llama, flash_attention=False), Context(llama, exact=True, flash_attention=False)
    found, default, exact = (logits_in_batches(context, TOKENS, [12]) for context in contexts)
    assert np.array_equal(found, default) and not np.array_equal(found, exact)


def test_an_operation_with_no_kernel_is_refused(tiny):
    with pytest.raises(InputError, match=r"RWKV_WKV6 of f32 .* has no exact kernel"):
        Context(tiny("rwkv6"), exact=True)


def test_a_cache_with_no_known_order_is_refused(tiny):
    with pytest.raises(InputError, match="selects or compresses the cached tokens"):
        Context(tiny("deepseek4"), exact=True)


@pytest.mark.parametrize(("layers", "offload_kqv", "elsewhere"), [(2, True, "blk.0."), (-1, False, "cache_")])
def test_a_layer_or_a_cache_on_the_cpu_is_refused(llama, layers, offload_kqv, elsewhere):
    model_options, options = lib.llama_model_default_params(), lib.llama_context_default_params()
    model_options.n_gpu_layers = layers
    options.offload_kqv = offload_kqv
    with (
        ffi.gc(lib.llama_model_load_from_file(bytes(llama.path), model_options), lib.llama_model_free) as model,
        ffi.gc(lib.llama_init_from_model(model, options), lib.llama_free) as context,
    ):
        assert not exact_lib.llama_set_exact(context, True) and not exact_lib.llama_get_exact(context)
        reason = ffi.string(exact_lib.llama_exact_obstacle(context)).decode()
    assert reason.startswith(f"all layers and their cache must be on {DEVICE}, and {elsewhere}")


def test_a_sampler_is_refused_before_it_can_cost_the_state(qwen35):
    context = exact_context(qwen35)
    context.decode(TOKENS[:3])
    with pytest.raises(InputError, match="runs no sampler"):
        context.attach_sampler(0, Greedy())
    assert_same_bits(logits_in_batches(context, TOKENS[3:], [9]), serial_logits(qwen35, TOKENS)[3:])


def test_an_adapter_on_the_device_is_exact(llama, tmp_path):
    adapters = {Adapter(llama, tiny_models.write_lora(tmp_path / "a.gguf")[0]): 1.0}
    found = logits_in_batches(exact_context(llama, adapters=adapters), TOKENS, [12])
    assert_same_bits(found, serial_logits(llama, TOKENS, adapters=adapters))
    assert np.abs(found - serial_logits(llama, TOKENS)).max() > 0.1


def test_a_batch_fails_if_an_adapter_needs_the_cpu(llama, tmp_path):
    """The embeddings of tokens stay on the CPU, and so does their adapter."""
    writer = gguf.GGUFWriter(tmp_path / "a.gguf", "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_tensor("token_embd.weight.lora_a", np.ones((tiny_models.VOCAB, 4), np.float32))
    writer.add_tensor("token_embd.weight.lora_b", np.ones((tiny_models.EMBD, 4), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    context = exact_context(llama, adapters={Adapter(llama, tmp_path / "a.gguf"): 1.0})
    for _ in range(2):
        with pytest.raises(EngineError, match="this batch cannot be exact"):
            context.decode(TOKENS)
