"""A context is exact where it can be, and says so where it cannot."""

import numpy as np
import pytest

from patchq_engine import Context, InputError, Model
from support import weight_types
from support.device import DEVICE, IS_GPU_WHEEL
from support.exact import SIZES, logits_in_batches, needs_cpu, random_tokens


def test_a_model_on_the_cpu_is_exact_unless_asked(llama):
    with Model(llama.path, device="CPU") as model:
        assert [Context(model, exact=exact).exact for exact in (None, True, False)] == [True, True, False]


@pytest.mark.skipif(not IS_GPU_WHEEL, reason="needs a GPU")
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


@needs_cpu
def test_it_can_be_turned_off(tmp_path):
    """Upstream's arithmetic depends on the batch, if only in attention over a prompt."""
    tokens = random_tokens(sum(SIZES))
    with Model(weight_types.write(tmp_path / "m.gguf", "f16")) as model:
        one, many = (logits_in_batches(Context(model, exact=False), tokens, sizes) for sizes in ([1], SIZES))
    assert not np.array_equal(one, many) and np.abs(one - many).max() < 0.1
