"""`embed` gives each text the vector that it has alone. scripts/checks/embeddings has an independent answer."""

import random

import numpy as np
import pytest

from patchq_engine import Batch, InputError, embed
from support.engine import assert_same, new_context


def alone(model, tokens, pooling):
    with new_context(model, n_seq_max=1, embeddings=True, pooling=pooling) as context:
        (context.encode if model.has_encoder else context.decode)(Batch.of(tokens))
        return context.pooled_embedding()


@pytest.mark.parametrize(("name", "pooling"), [("bert", None), ("t5", "mean"), ("llama", "last"), ("qwen35", "mean")])
def test_many_texts_come_back_in_order(request, tiny, name, pooling):
    model, rng = tiny(name) if name in ("bert", "t5") else request.getfixturevalue(name), random.Random(0)
    texts = ["".join(rng.choices("abcdef", k=rng.choice([1, 2, 3, 50]))) for _ in range(70)] + ["x"] * 40
    expected = np.array([alone(model, model.vocab.tokenize(text), pooling) for text in texts])
    found = embed(model, texts, pooling=pooling, normalize=False, n_threads=1)
    # `embed` has the default cache, of 16-bit floats.
    np.testing.assert_allclose(found, expected, rtol=0, atol=0.06)
    assert np.abs(expected[0] - expected[1]).max() > 0.3
    assert_same(np.linalg.norm(embed(model, texts[:3], pooling=pooling), axis=1), [1, 1, 1])


def test_a_long_text_is_an_error_or_is_cut_before_its_closing_token(tiny):
    model = tiny("bert")
    with pytest.raises(InputError, match="text 1 has 105 tokens, and the most is 64; truncate=True"):
        embed(model, ["a", "b" * 100])
    for limit in (None, 10):
        assert_same(
            embed(model, ["b" * 100], truncate=True, max_tokens=limit), embed(model, ["b" * ((limit or 64) - 5)])
        )


def test_what_is_no_list_of_texts_or_no_embedding_model(tiny, llama):
    assert embed(tiny("bert"), []).shape == (0, 64)
    with pytest.raises(InputError, match="put a single text in one"):
        embed(tiny("bert"), "text")
    with pytest.raises(InputError, match="does not pool; give pooling="):
        embed(llama, ["text"])
