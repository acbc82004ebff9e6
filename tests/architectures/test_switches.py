"""Each option and switch gives the plain logits and its own output, or is refused for a reason that is listed here.

Under xdist, as the scripts run this, each test is in a child process, so a crash fails that test alone.
"""

import re

import numpy as np
import pytest

from patchq_engine import Batch, Context, EngineError, Greedy, OutputError, Rope, embed
from patchq_engine.raw import lib
from support.walk import difference

SIZES = {"n_ctx": 256, "n_ubatch": 32, "n_threads": 1}
TOKENS = [5, 6]

EMBEDDINGS_OR_LOGITS = {"lfm2", "lfm2moe"}  # upstream leaves the output layer out of a graph with embeddings
NO_SUCH_OUTPUT = "the engine cannot give"
NO_SUCH_CACHE = "does not divide n_embd_head|requires [Ff]lash"


def assert_refused_for(reason, error, model):
    """This model has every output and takes every cache, so a change that refuses too much fails there."""
    assert model.path.stem != "qwen35-dense" and reason and re.search(reason, str(error)), error


def evaluate(context):
    """Give each sequence the same two tokens, and return the batch's last row."""
    batch = Batch()
    for token in TOKENS:
        for seq in range(context.n_seq_max):
            batch.add(token, seq, output=token == TOKENS[-1])
    context.decode(batch)
    return len(batch.rows) - 1


def assert_values(values, width):
    assert values.shape == (width,) and np.isfinite(values).all() and values.any()


@pytest.fixture
def plain(model):
    """The logits with no option and no switch."""
    with Context(model, **SIZES) as context:
        if not lib.llama_get_memory(context.raw):
            pytest.skip("it keeps no memory, and gives no logits")
        return context.logits(evaluate(context))


def test_each_option(model, plain):
    for options, rounding, reason in [
        ({"n_seq_max": 2}, 0.05, None),
        ({"n_seq_max": 3}, 0.05, None),
        ({"n_seq_max": 3, "kv_unified": True, "n_rs_seq": 2, "swa_full": False}, 0.05, None),
        ({"n_ubatch": 1}, 0.05, None),
        ({"flash_attention": True, "cache_type": "bf16"}, 0.2, None),
        ({"cache_type": "q8_0"}, 0.5, NO_SUCH_CACHE),
        ({"rope": Rope("linear", 2)}, np.inf, None),
    ]:
        try:
            context = Context(model, **SIZES | options)
        except EngineError as error:
            assert_refused_for(reason, error, model)
            continue
        with context:
            assert difference(context.logits(evaluate(context)), plain) < rounding, options
            context.memory.load(context.memory.save())
            assert context.memory.tokens() == TOKENS


def test_each_switch(model, plain):
    for switch, read, width in [
        (Context.set_embeddings, Context.embeddings, model.n_embd_out),
        (Context.set_nextn, Context.nextn_embeddings, model.n_embd_out),
        (lambda context: context.set_nextn(masked=True), Context.nextn_embeddings, model.n_embd_out),
        (lambda context: context.set_layer_input(1), lambda context, row: context.layer_inputs(1, row), model.n_embd),
    ]:
        with Context(model, n_seq_max=2, **SIZES) as context:
            try:
                switch(context)
            except EngineError as error:
                assert_refused_for(NO_SUCH_OUTPUT, error, model)
                row = evaluate(context)
            else:
                row = evaluate(context)
                assert_values(read(context, row), width)
                if switch is Context.set_embeddings and model.architecture in EMBEDDINGS_OR_LOGITS:
                    with pytest.raises(OutputError):
                        context.logits(row)
                    continue
            assert difference(context.logits(row), plain) < 0.05


def test_an_attached_sampler(model, plain):
    with Context(model, **SIZES) as context:
        context.attach_sampler(0, Greedy())
        assert context.sampled_token(evaluate(context)) == plain.argmax()


def test_encoding_without_an_encoder(model, plain):
    with Context(model, **SIZES) as context:
        with pytest.raises(EngineError, match="has no encoder"):
            context.encode(TOKENS)
        assert np.array_equal(context.logits(evaluate(context)), plain)


def test_past_the_training_length(model, plain):
    batch = Batch()
    batch.add(5, pos=model.n_ctx_train + 1, output=True)
    with Context(model, n_ctx=512, n_threads=1) as context:
        if model.max_positions:
            with pytest.raises(EngineError, match="takes at most"):
                context.decode(batch)
        else:
            context.decode(batch)
            assert np.array_equal(np.isfinite(context.logits(0)), np.isfinite(plain))


def test_pooled_embeddings(model):
    for pooling, sequences in [("mean", {"n_seq_max": 3}), ("last", {"n_seq_max": 2, "kv_unified": True})]:
        try:
            context = Context(model, embeddings=True, pooling=pooling, **SIZES | sequences)
        except EngineError as error:
            assert_refused_for(NO_SUCH_OUTPUT, error, model)
            continue
        with context:
            evaluate(context)
            assert_values(context.pooled_embedding(0), model.n_embd_out)
            assert difference(context.pooled_embedding(1), context.pooled_embedding(0)) < 0.05


def test_embedding_texts(model):
    try:
        rows = embed(model, ["one text", "and another, longer one"], pooling="mean", n_threads=1)
    except EngineError as error:
        assert_refused_for(NO_SUCH_OUTPUT, error, model)
    else:
        assert np.linalg.norm(rows, axis=1) == pytest.approx([1, 1]) and not np.allclose(*rows)
