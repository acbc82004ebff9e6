"""Attention gives a row the same bits in any batch, wherever its cells lie, and whatever lies between them."""

import numpy as np
import pytest

from patchq_engine import Context, InputError, Model
from support import weight_types
from support.exact import (
    CACHES,
    SIZES,
    assert_same_among_others,
    assert_same_beside_nan,
    assert_same_bits,
    assert_same_embeddings_in_one_batch,
    assert_same_with_cells_out_of_order,
    exact_context,
    logits_in_batches,
    needs_cpu,
    random_tokens,
    serial_logits,
)

pytestmark = needs_cpu


@pytest.fixture(scope="module")
def grouped(tmp_path_factory):
    with Model(weight_types.write(tmp_path_factory.mktemp("grouped") / "m.gguf", "q8_0")) as model:
        yield model


@pytest.fixture(params=[True, False], ids=["flash", "plain"])
def attention(request):
    return {"flash_attention": request.param}


@pytest.mark.parametrize(("flash_attention", "cache_type"), CACHES)
def test_a_long_cache(grouped, flash_attention, cache_type):
    options, tokens = {"flash_attention": flash_attention, "cache_type": cache_type}, random_tokens(700)
    expected = serial_logits(grouped, tokens, **options)
    context = exact_context(grouped, n_threads=3, n_ubatch=100, **options)
    assert_same_bits(logits_in_batches(context, tokens, [550, *SIZES, 1]), expected)


@pytest.mark.parametrize(("flash_attention", "cache_type"), [(True, "f16"), (True, "q4_0"), (False, "f16")])
def test_one_row_on_more_threads_than_heads(grouped, flash_attention, cache_type):
    """The threads then share its columns and its dimensions. At first some of them get no column."""
    options, tokens = {"flash_attention": flash_attention, "cache_type": cache_type}, random_tokens(304)
    expected = logits_in_batches(exact_context(grouped, **options), tokens, [304])
    for n_threads in (3, 7):
        context = exact_context(grouped, n_threads=n_threads, **options)
        assert_same_bits(logits_in_batches(context, tokens, [1, 1, 299, 1]), expected)


@pytest.mark.parametrize(("flash_attention", "cache_type"), CACHES)
def test_the_values_are_upstreams_but_for_rounding(tmp_path, flash_attention, cache_type):
    def logits(**options):
        return logits_in_batches(Context(model, n_threads=1, **options), random_tokens(90), [80, 1])

    with Model(weight_types.write(tmp_path / "m.gguf", "f32")) as model:
        true = logits(exact=False, flash_attention=False, cache_type="f32")
        options = {"flash_attention": flash_attention, "cache_type": cache_type}
        ours, upstreams = (np.std(logits(exact=exact, **options) - true) / np.std(true) for exact in (True, False))
    assert ours < 1.3 * upstreams + 1e-4 < 0.3


@pytest.mark.parametrize("kv_unified", [False, True])
@pytest.mark.parametrize("name", ["llama", "qwen35"])
def test_among_other_sequences(request, name, attention, kv_unified):
    context = exact_context(request.getfixturevalue(name), n_seq_max=3, kv_unified=kv_unified, n_threads=2, **attention)
    assert_same_among_others(context, 120, SIZES, **attention)


def test_cells_out_of_order(grouped, attention):
    assert_same_with_cells_out_of_order(grouped, random_tokens(300), SIZES, first=111, kept=250, **attention)


def test_a_neighbour_that_is_not_finite(tmp_path, attention):
    assert_same_beside_nan(tmp_path / "m.gguf", Model, random_tokens(20), **attention)


@pytest.mark.parametrize("pooling", ["mean", "cls", "last"])
def test_embeddings_packed_into_one_batch(tiny, attention, pooling):
    assert_same_embeddings_in_one_batch(tiny("bert"), [5, 37, 1, 60], pooling=pooling, **attention)


def test_a_cache_with_no_known_order_is_refused_before_any_decode(tiny):
    assert not Context(tiny("deepseek4")).exact
    with pytest.raises(InputError, match="selects or compresses the cached tokens"):
        Context(tiny("deepseek4"), exact=True)
