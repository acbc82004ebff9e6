"""Plain calls that a model cannot serve raise an error in the user's terms, and leave Python running."""

import pytest

from patchq_engine import Batch, Context, ContextFullError, InputError, Sampler, Verifier, generate
from support import device, other_models
from support.engine import assert_same, new_context
from support.speculation import new_sampler
from support.tracked import Tracked


@pytest.mark.parametrize("name", ["bert", "gpt2"])
def test_more_tokens_than_learned_positions(tiny, name):
    context = new_context(tiny(name), n_seq_max=1)
    with pytest.raises(InputError, match=f"this {name} model takes at most 64 tokens"):
        context.decode([5] * 65)
    context.decode([5] * 64)


@pytest.mark.parametrize("drafter", [None, lambda tokens, limit: [5] * 9])
def test_generating_stops_where_the_learned_positions_end(tiny, drafter):
    model = tiny("gpt2")
    result = generate(new_context(model), [5] * 50, sampler=new_sampler(model, "greedy"), drafter=drafter, windows=2)
    assert (len(result.finish().tokens), result.stop_reason) == (15, "context")
    with pytest.raises(ContextFullError, match="at most 64"):
        Verifier(new_context(model), [5] * 60, Sampler(model)).submit([5] * 6)


def test_t5_decodes_only_what_was_encoded(tiny):
    context = new_context(tiny("t5"), n_seq_max=2, kv_unified=True)
    for seq in (0, 1):
        with pytest.raises(InputError, match=f"sequence {seq} only after an encode"):
            context.decode(Batch.of([5], seq=seq))
        context.encode([7, 8, 9])


def test_t5_with_two_sequences(tiny):
    model = tiny("t5")
    with pytest.raises(InputError, match="several sequences only with kv_unified=True"):
        Context(model, n_seq_max=2)
    both, second = new_context(model, n_seq_max=2, kv_unified=True), new_context(model, n_seq_max=1)
    both.encode(Batch(Batch.of([4, 5, 6]).rows + Batch.of([7, 8], seq=1).rows))
    both.decode(Batch(Batch.of([9]).rows + Batch.of([10], seq=1).rows))
    second.encode([7, 8])
    second.decode([10])
    assert_same(both.logits(1), second.logits(0))


@pytest.mark.parametrize("pooling", ["none", "mean"])
@pytest.mark.parametrize("name", ["deepseek4", "qwen4exp"])
def test_embeddings_of_a_model_whose_width_is_that_of_its_nextn_embeddings(tiny, name, pooling):
    with pytest.raises(InputError, match=f"cannot give .*embeddings of this {name} model"):
        Context(tiny(name), embeddings=True, pooling=pooling)


def test_truncating_behind_a_sliding_window_is_refused(tiny):
    tracked = Tracked(tiny("gemma3"), n_ubatch=16, swa_full=False)
    tracked.decode([0], 20)
    tracked.decode([0], 4)
    tracked.decode([1], 400)  # which takes the cells that sequence 0 has let go
    assert not tracked.roll_back(0, 3) and not tracked.context.memory.truncate(None, 21)
    tracked.check(0, 1)


@pytest.mark.parametrize("window", [1, 2])
def test_truncating_a_loaded_window_never_loses_the_position(tmp_path, window):
    path = other_models.write(tmp_path / "m.gguf", "gemma3", **{"attention.sliding_window": window})
    with device.load_on_device(path) as model, Context(model) as context:
        context.decode([5] * 10)
        context.memory.load(context.memory.save())
        went_back = context.memory.truncate(0, 9)
        assert context.memory.next_position() == (9 if went_back else 10)
        assert went_back == (window == 2)
