"""No option or switch ends Python or quotes an assertion: it works, or says why it does not.

Under xdist, as the scripts run this, each test is in a child process, so a crash fails that test alone.
"""

from contextlib import contextmanager

import numpy as np
import pytest

from patchq_engine import Batch, Context, EngineError, Greedy, Rope, embed

SIZES = {"n_ctx": 256, "n_ubatch": 32, "n_threads": 1}
OPTIONS = [
    {},
    {"n_seq_max": 2},
    {"n_seq_max": 3},
    {"n_seq_max": 3, "kv_unified": True, "n_rs_seq": 2, "swa_full": False},
    {"n_ubatch": 1},
    {"flash_attention": True, "cache_type": "bf16"},
    {"cache_type": "q8_0"},
    {"rope": Rope("linear", 2)},
    {"embeddings": True},
    {"embeddings": True, "pooling": "mean", "n_seq_max": 3},
    {"embeddings": True, "pooling": "last", "n_seq_max": 2, "kv_unified": True},
]


@contextmanager
def working_or_refusing():
    try:
        yield
    except EngineError as error:
        assert "GGML_ASSERT" not in str(error) and ".cpp:" not in str(error)


def rows(context):
    """Two rows for each sequence, the last of them an output."""
    batch = Batch()
    for token in (5, 6):
        for seq in range(context.n_seq_max):
            batch.add(token + seq, seq, output=token == 6)
    return batch


def evaluate(context):
    if context.model.has_encoder:
        context.encode(rows(context))
    context.decode(rows(context))


def read_everything(context):
    readers = [context.logits, context.embeddings, context.pooled_embedding, context.nextn_embeddings]
    for read in [*readers, lambda: context.layer_inputs(1)]:
        with working_or_refusing():
            assert not np.isnan(read()).any()


def test_each_option(model):
    worked = 0
    for options in OPTIONS:
        with working_or_refusing(), Context(model, **SIZES | options) as context:
            evaluate(context)
            read_everything(context)
            context.memory.load(context.memory.save())
            worked += 1
    assert worked >= 6


@pytest.mark.parametrize("first", ["decode", "encode"])
def test_each_switch(model, first):
    switches = [
        lambda context: None,
        lambda context: context.set_embeddings(),
        lambda context: context.set_nextn(),
        lambda context: context.set_nextn(masked=True),
        lambda context: context.set_layer_input(1),
        lambda context: context.attach_sampler(0, Greedy()),
    ]
    for switch in switches[: None if first == "decode" else 1]:
        with Context(model, n_seq_max=2, **SIZES) as context:
            with working_or_refusing():
                switch(context)
                getattr(context, first)(rows(context))
            with working_or_refusing():
                evaluate(context)
                read_everything(context)


def test_past_the_training_length(model):
    with working_or_refusing(), Context(model, n_ctx=512, n_threads=1) as context:
        batch = Batch()
        batch.add(5, pos=model.n_ctx_train + 1, output=True)
        context.decode(batch)
        assert not np.isnan(context.logits()).any()


def test_embedding_texts(model):
    with working_or_refusing():
        assert np.isfinite(embed(model, ["one text", "and another, longer one"], pooling="mean", n_threads=1)).all()
