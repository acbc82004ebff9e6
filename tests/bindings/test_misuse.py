"""Each of these would abort the process, or return memory that was never written, if the bindings let it through."""

import contextlib
import logging
import random
import threading

import numpy as np
import pytest

from patchq_engine import (
    Batch,
    BusyError,
    ClosedError,
    Context,
    ContextFullError,
    Dist,
    EngineError,
    Greedy,
    InputError,
    Model,
    ModelError,
    OutputError,
    Row,
    TopK,
)
from support import tiny_models
from support.engine import alone, assert_same, batch_of, new_context


def test_a_missing_model(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.gguf"):
        Model(tmp_path / "absent.gguf")


@pytest.mark.parametrize("content", [b"", b"GG", b"<!DOCTYPE html>", b"version https://git-lfs"])
def test_a_file_that_is_not_gguf(tmp_path, content):
    (tmp_path / "m.gguf").write_bytes(content)
    with pytest.raises(ModelError, match="not a GGUF file"):
        Model(tmp_path / "m.gguf")


def test_a_model_truncated_anywhere(llama, tmp_path):
    data = llama.path.read_bytes()
    for size in [*range(4, 200), *range(200, 9000, 61), len(data) // 2, len(data) - 1]:
        (tmp_path / "m.gguf").write_bytes(data[:size])
        with pytest.raises(ModelError, match=r"truncated or damaged:\n  \S"):
            Model(tmp_path / "m.gguf")


@pytest.mark.parametrize("keys", [{"block_count": 0}, {"block_count": 9999}, {"expert_used_count": 3}])
def test_hyperparameters_that_fail_an_assertion_on_loading(tmp_path, keys):
    with pytest.raises(EngineError):
        new_context(Model(tiny_models.write_llama(tmp_path / "m.gguf", **keys)))


@pytest.mark.parametrize(
    "options",
    [
        {"n_ctx": -1},
        {"n_ctx": 2**32},
        {"n_batch": 0},
        {"n_seq_max": 0},
        {"n_seq_max": 257},
        {"n_seq_max": 4, "n_batch": 2},
        {"n_rs_seq": 3, "n_ubatch": 4},
        {"n_threads": 0},
        {"cache_type": "f8"},
        {"pooling": "max"},
    ],
    ids=str,
)
def test_context_options_out_of_range(qwen35, options):
    with pytest.raises(InputError, match=next(iter(options))):
        Context(qwen35, **options)


def test_a_context_that_the_engine_refuses_says_why(llama):
    with pytest.raises(EngineError, match="requires flash_attn"):
        Context(llama, cache_type="q8_0", flash_attention=False)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "number of rows"),
        ([Row(5)] * 1025, "number of rows"),
        ([Row(-1)], "token of row 0"),
        ([Row(5), Row(259)], "token of row 1"),
        ([Row(2**40)], "token of row 0"),
        ([Row(5, seq=4)], "sequence of row 0"),
        ([Row(5, seq=-1)], "sequence of row 0"),
        ([Row(5, seq=1, pos=-1)], "position of row 0"),
        ([Row(5, seq=1, pos=512)], "position of row 0"),
        ([Row(5, seq=1, pos=2**31)], "position of row 0"),
        ([Row(5, pos=0)], "inconsistent sequence positions"),
        ([Row(5, pos=9)], "inconsistent sequence positions"),
        ([Row()], "either a token or an embedding"),
        ([Row(5, embedding=np.ones(64))], "either a token or an embedding"),
        ([Row(embedding=np.ones(63))], "wrong length"),
        ([Row(embedding=np.ones(0))], "wrong length"),
        ([Row(embedding=np.full(64, np.nan))], "finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_batch_changes_nothing(llama, rows, message):
    good = batch_of([0, 0])
    with new_context(llama) as context:
        context.decode(good)
        with pytest.raises(InputError, match=message):
            context.decode(Batch(rows))
        assert context.memory.next_position(0) == 2
        assert_same(context.logits(), alone(llama, good, Context.logits))


def test_running_past_the_end_of_the_context(llama):
    with new_context(llama, n_ctx=512, n_seq_max=1) as context:
        context.decode([5] * 512)
        with pytest.raises(ContextFullError):
            context.decode([5])


def test_the_wrong_call_for_the_model(llama, eagle3, tiny):
    with pytest.raises(InputError, match="dflash model encodes embeddings"):
        new_context(tiny("dflash")).encode([5])
    with pytest.raises(InputError, match="no encoder"):
        new_context(llama).encode([5])
    for call in (Context.encode, Context.decode):
        with pytest.raises(InputError, match="eagle3 model encodes embeddings"):
            call(new_context(eagle3), [5])


@pytest.mark.parametrize(
    ("name", "switch"),
    [
        ("llama", Context.set_nextn),
        ("llama", lambda context: context.set_layer_input(2)),
        ("llama", lambda context: context.set_layer_input(3)),
        ("llama", lambda context: context.set_layer_input(-1)),
        ("eagle3", lambda context: context.set_layer_input(0)),
        ("eagle3", Context.set_embeddings),
        ("llama", lambda context: context.attach_sampler(0)),
        ("llama", lambda context: context.attach_sampler(0, TopK(3))),
        ("llama", lambda context: context.attach_sampler(4, Greedy())),
    ],
)
def test_a_switch_that_the_model_lacks(request, name, switch):
    with pytest.raises(InputError):
        switch(new_context(request.getfixturevalue(name)))


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda context: context.logits(0), "row 0 was not an output"),
        (lambda context: context.logits(3), "no row 3"),
        (lambda context: context.logits(-4), "no row -4"),
        (lambda context: context.logits(2), "went to an attached sampler"),
        (lambda context: context.sampled_token(1), "no attached sampler"),
        (lambda context: context.embeddings(1), "no embeddings"),
        (lambda context: context.pooled_embedding(0), "no pooled embedding"),
        (lambda context: context.nextn_embeddings(0), "row 0 was not an output"),
        (lambda context: context.layer_inputs(1), "no inputs of layer 1"),
    ],
)
def test_an_output_that_was_not_written(qwen35, read, message):
    with new_context(qwen35) as context:
        with pytest.raises(OutputError, match="no batch has been evaluated"):
            read(context)
        context.set_nextn(masked=True)
        context.attach_sampler(1, Greedy())
        context.decode(batch_of([0, 0, 1], outputs=[1, 2]))
        context.set_layer_input(1)  # too late for this batch
        with pytest.raises(OutputError, match=message):
            read(context)


@pytest.mark.parametrize("closed", ["context", "model"])
def test_a_closed_object(llama, closed):
    model = Model(llama.path)
    context = new_context(model)
    context.decode([5])
    for _ in range(2):
        {"context": context, "model": model}[closed].close()
    calls = [context.logits, context.memory.clear, lambda: context.decode([5]), lambda: context.raw]
    for call in calls + [lambda: Context(model), lambda: model.raw] * (closed == "model"):
        with pytest.raises(ClosedError):
            call()


def test_a_second_thread_is_refused_while_the_first_is_in_the_engine(llama, caplog):
    """The engine logs during a first decode, which lets the handler hold that thread inside the call."""
    model = Model(llama.path)
    context = new_context(model)
    context.set_layer_input(0)
    inside, leave = threading.Event(), threading.Event()

    class Hold(logging.Filter):
        def filter(self, record):
            if threading.current_thread() is worker:
                inside.set()
                leave.wait(30)
            return True

    worker = threading.Thread(target=context.decode, args=([5, 6],))
    with caplog.at_level(logging.DEBUG, "patchq_engine"), caplog.filtering(Hold()):
        worker.start()
        try:
            assert inside.wait(30)
            for call in (lambda: context.decode([7]), context.logits, context.close, model.close):
                with pytest.raises(BusyError):
                    call()
        finally:
            leave.set()
            worker.join()
    assert context.memory.next_position(0) == 2


@pytest.mark.parametrize("name", ["llama", "qwen35", "eagle3"])
@pytest.mark.parametrize("seed", range(4))
def test_random_calls_raise_or_give_finite_values(request, name, seed):
    model, rng = request.getfixturevalue(name), random.Random(seed)
    values = [value for _ in range(60) for value in random_session(model, rng)]
    assert len(values) > 20
    assert all(np.isfinite(value).all() for value in values)


def random_session(model, rng):
    def batch():
        width = rng.choice([64, 64, 192] if model.has_encoder else [0, 0, 0, 64])
        tokens = rng.random() < 0.8 if model.has_encoder else not width
        return Batch(
            [
                Row(
                    rng.randrange(259) if tokens else None,
                    rng.randrange(context.n_seq_max),
                    rng.choice([None] * 20 + [0, 3, 400]),
                    rng.random() < 0.4,
                    np.full(width, rng.random()) if width else None,
                )
                for _ in range(rng.choice([1, 2, 3, 7, 20, 150]))
            ]
        )

    def flag():
        return rng.random() < 0.5

    try:
        context = Context(
            model,
            n_ctx=rng.choice([0, 1, 7, 256]),
            n_batch=rng.choice([1, 3, 16, 512, 512]),
            n_ubatch=rng.choice([1, 2, 5, 512]),
            n_seq_max=rng.choice([1, 2, 3, 9]),
            n_rs_seq=rng.choice([0, 0, 1, 3]),
            n_threads=1,
            kv_unified=flag(),
            cache_type=rng.choice(["f16", "f32", "bf16", "f16", "q8_0"]),
            flash_attention=rng.choice([None, True, False]),
            embeddings=rng.random() < 0.2,
            pooling=rng.choice([None, None, None, "mean", "cls", "last"]),
        )
    except EngineError:
        return
    calls = [
        *[lambda: context.decode(batch())] * 5,
        lambda: context.encode(batch()),
        *[context.logits, context.embeddings, context.nextn_embeddings, context.pooled_embedding, context.memory.clear],
        lambda: context.layer_inputs(rng.randrange(3)),
        lambda: context.sampled_token(rng.randrange(3)),
        lambda: context.set_embeddings(flag()),
        lambda: context.set_nextn(flag(), masked=flag()),
        lambda: context.set_layer_input(rng.randrange(3), flag()),
        lambda: context.attach_sampler(rng.randrange(3), *[TopK(5)] * flag(), rng.choice([Greedy(), Dist(1)])),
        lambda: context.detach_sampler(rng.randrange(3)),
        lambda: context.memory.truncate(rng.randrange(3), rng.randrange(5)),
    ]
    with context:
        for _ in range(60):
            with contextlib.suppress(EngineError):
                if (value := rng.choice(calls)()) is not None:
                    yield value
