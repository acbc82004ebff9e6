"""A context is exact where it can be, and says so where it cannot."""

from contextlib import ExitStack

import numpy as np
import pytest

from patchq_engine import Context, InputError, Model
from patchq_engine._exact import lib as exact_lib
from patchq_engine.raw import ffi, lib
from support import weight_types
from support.device import DEVICE, INFO, IS_GPU_WHEEL
from support.exact import SIZES, logits_in_batches, needs_cpu, random_tokens
from support.ggml_product import cpu_backend, cpu_library, product

needs_kernels = pytest.mark.skipif(
    not hasattr(cpu_library(), "ggml_exact_mul_mat"), reason="needs the next patch, and a wheel with one CPU variant"
)


def test_a_model_on_the_cpu_is_exact_unless_asked(llama):
    with Model(llama.path, device="CPU") as model:
        assert [Context(model, exact=exact).exact for exact in (None, True, False)] == [True, True, False]


@pytest.mark.skipif(not IS_GPU_WHEEL or INFO.target == "sycl", reason="needs a GPU with no exact kernels")
def test_a_gpu_refuses(llama):
    assert not Context(llama).exact
    with pytest.raises(InputError, match=f"the device {DEVICE} has no exact kernels"):
        Context(llama, exact=True)


@needs_cpu
def test_an_architecture_with_other_formulas_for_a_batch_refuses(tiny):
    model = tiny("minimax-01")
    assert not Context(model).exact and not Context(model, exact=False).exact
    with pytest.raises(InputError, match="a minimax-01 model computes a batch by other formulas"):
        Context(model, exact=True)


def test_a_context_with_no_weights_refuses(llama):
    options = lib.llama_model_default_params()
    options.vocab_only = True
    with (
        ffi.gc(lib.llama_model_load_from_file(bytes(llama.path), options), lib.llama_model_free) as model,
        ffi.gc(lib.llama_init_from_model(model, lib.llama_context_default_params()), lib.llama_free) as context,
    ):
        assert not exact_lib.llama_set_exact(context, True)
        assert ffi.string(exact_lib.llama_exact_obstacle(context)) == b"the model has no weights"


@needs_cpu
def test_it_can_be_turned_off(tmp_path):
    """Upstream's arithmetic depends on the batch, if only in attention over a prompt."""
    tokens = random_tokens(sum(SIZES))
    with Model(weight_types.write(tmp_path / "m.gguf", "f16")) as model:
        one, many = (logits_in_batches(Context(model, exact=False), tokens, sizes) for sizes in ([1], SIZES))
    assert not np.array_equal(one, many) and np.abs(one - many).max() < 0.1


@needs_kernels
@pytest.mark.parametrize("by_plan", [False, True], ids=["at-once", "by-plan"])
def test_the_mode_of_a_backend_reaches_its_kernels(by_plan):
    with cpu_backend(exact=True) as exact, cpu_backend(exact=False) as stock:
        assert product(exact, by_plan) == product(exact) != product(stock) == product(stock, by_plan)


@needs_kernels
def test_a_new_backend_has_upstreams_arithmetic():
    """The allocator gives some of them the memory of the exact ones before."""

    def products(exact):
        with ExitStack() as stack:
            backends = [stack.enter_context(cpu_backend(exact)) for _ in range(200)]
            return set(map(product, backends))

    assert products(True).isdisjoint(products(None))
