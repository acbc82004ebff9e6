"""Attention gives a row the same bits in any batch, wherever its cells lie, and whatever lies between them."""

import numpy as np
import pytest

from patchq_engine import Batch, Context, InputError, Model
from support import weight_types
from support.exact import (
    CACHES,
    SIZES,
    assert_same_among_others,
    assert_same_beside_nan,
    assert_same_bits,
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
    """The cache is full to its end, so the sequence goes on in the cells that another left, before its own."""
    tokens = random_tokens(300)
    context = exact_context(grouped, n_ctx=512, n_seq_max=2, kv_unified=True, **attention)
    context.decode(Batch.of(random_tokens(401, 1), seq=1))
    first = logits_in_batches(context, tokens[:111], [111])
    assert context.memory.truncate(1, 3)
    rest = logits_in_batches(context, tokens[111:], SIZES)
    expected = serial_logits(grouped, tokens, **attention)
    assert_same_bits(np.concatenate([first, rest]), expected)

    context.memory.truncate(0, 250)
    saved = context.memory.save(0)
    context.memory.copy(0, 1)
    assert_same_bits(logits_in_batches(context, tokens[250:], [9], seq=1), expected[250:])
    other = exact_context(grouped, n_ctx=512, n_seq_max=2, kv_unified=True, **attention)
    other.memory.load(saved, 0)
    assert_same_bits(logits_in_batches(other, tokens[250:], [50]), expected[250:])


def test_a_neighbour_that_is_not_finite(tmp_path, attention):
    assert_same_beside_nan(tmp_path / "m.gguf", Model, random_tokens(20), **attention)


@pytest.mark.parametrize("pooling", ["mean", "cls", "last"])
def test_embeddings_packed_into_one_batch(tiny, attention, pooling):
    texts = [random_tokens(count, count) for count in (5, 37, 1, 60)]
    context = exact_context(tiny("bert"), n_seq_max=4, embeddings=True, pooling=pooling, **attention)

    def embed(seqs):
        batch = Batch()
        for seq in seqs:
            for position, token in enumerate(texts[seq]):
                batch.add(token, seq, pos=position)
        context.encode(batch)
        return [context.pooled_embedding(seq) for seq in seqs]

    assert_same_bits(np.array(embed(range(4))), np.concatenate([embed([seq]) for seq in range(4)]))


def test_a_cache_with_no_known_order_is_refused_before_any_decode(tiny):
    assert not Context(tiny("deepseek4")).exact
    with pytest.raises(InputError, match="selects or compresses the cached tokens"):
        Context(tiny("deepseek4"), exact=True)
