"""A pooled embedding covers the whole sequence, however its batch is split, or the batch is refused."""

import gguf
import numpy as np
import pytest

from patchq_engine import Batch, InputError
from support import tiny_models
from support.device import load_on_device
from support.engine import assert_same, new_context
from support.exact import assert_same_bits, random_tokens

TEXT = random_tokens(45)
POOLS = {"mean": lambda rows: rows.mean(axis=0), "cls": lambda rows: rows[0], "last": lambda rows: rows[-1]}


def pooled(model, neighbour=0, **options):
    """The text's vector, from a batch in which `neighbour` rows of another sequence come first."""
    with new_context(model, embeddings=True, **options) as context:
        context.decode(Batch(Batch.of([7] * neighbour).rows + Batch.of(TEXT, seq=1).rows))
        return context.pooled_embedding(1)


@pytest.mark.parametrize("pooling", POOLS)
@pytest.mark.parametrize("kv_unified", [True, False])
@pytest.mark.parametrize("name", ["llama", "qwen35"])
def test_across_micro_batches(request, name, kv_unified, pooling):
    model = request.getfixturevalue(name)
    with new_context(model, embeddings=True, pooling="none") as context:
        context.decode(TEXT)
        expected = POOLS[pooling](context.embeddings())
    found = pooled(model, 11, pooling=pooling, n_ubatch=16, kv_unified=kv_unified)
    assert_same(found, expected)
    if model.devices == ["CPU"]:
        assert_same_bits(found, pooled(model, pooling=pooling))


def test_an_encoders_mean_has_the_same_bits_behind_a_neighbour(tiny):
    if tiny("bert").devices != ["CPU"]:
        pytest.skip("only the CPU backend can be exact")
    assert_same_bits(pooled(tiny("bert"), 11), pooled(tiny("bert")))


@pytest.mark.parametrize("pooling", ["mean", "cls"])
def test_a_sequence_cannot_come_in_two_batches(llama, pooling):
    with new_context(llama, embeddings=True, pooling=pooling) as context:
        context.decode(TEXT[:40])
        before = context.pooled_embedding()
        with pytest.raises(InputError, match="needs all of sequence 0 in one batch"):
            context.decode(TEXT[40:])
        assert context.memory.tokens() == TEXT[:40] and np.array_equal(context.pooled_embedding(), before)


def test_the_last_row_can(llama):
    with new_context(llama, embeddings=True, pooling="last") as context:
        context.decode(TEXT[:40])
        context.decode(TEXT[40:])
        assert_same(context.pooled_embedding(), pooled(llama, pooling="last"))


def test_a_reranker(tmp_path):
    with load_on_device(tiny_models.write_reranker(tmp_path / "last.gguf")) as model:
        assert_same(pooled(model, 11, n_ubatch=16, kv_unified=True), pooled(model))
    on_mean = {"classifier.pooling_type": gguf.PoolingType.MEAN.value}
    with (
        load_on_device(tiny_models.write_reranker(tmp_path / "mean.gguf", **on_mean)) as model,
        pytest.raises(InputError, match="increase n_ubatch"),
    ):
        pooled(model, n_ubatch=16)
