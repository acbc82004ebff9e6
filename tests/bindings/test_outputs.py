import gc

import gguf
import numpy as np
import pytest

from patchq_engine import Batch, Context, Dist, Greedy, Model, Temperature, TopK
from support.engine import alone, assert_same, batch_of, new_context


def weights(model, name):
    return np.array(next(tensor.data for tensor in gguf.GGUFReader(model.path).tensors if tensor.name == name))


def test_a_model_describes_itself(llama, eagle3):
    assert (llama.architecture, llama.n_vocab, llama.n_embd, llama.n_layer) == ("llama", 259, 64, 2)
    assert (llama.has_encoder, eagle3.has_encoder) == (False, True)


def test_the_first_layers_input_is_the_token_embedding(llama):
    with new_context(llama) as context:
        context.set_layer_input(0)
        context.decode([9, 200, 31])
        assert_same(context.layer_inputs(0), weights(llama, "token_embd.weight")[[9, 200, 31]])


def test_logits_are_the_embeddings_through_the_output_matrix(llama):
    with new_context(llama) as context:
        context.set_embeddings()
        context.decode([9, 200, 31])
        assert_same(context.logits(), context.embeddings() @ weights(llama, "output.weight").T)


def test_the_encoder_of_eagle3_is_its_fusion_matrix(eagle3):
    features = np.random.default_rng(3).normal(size=(3, 192))
    batch = Batch()
    for values in features:
        batch.add(embedding=values)
    with new_context(eagle3) as context:
        context.set_nextn()
        context.encode(batch)
        assert_same(context.nextn_embeddings(), features @ weights(eagle3, "fc.weight").T)


@pytest.mark.parametrize("name", ["llama", "qwen35"])
def test_an_embedding_row_stands_for_its_token(request, name):
    model = request.getfixturevalue(name)
    batch = Batch()
    for token in (9, 200):
        batch.add(embedding=weights(model, "token_embd.weight")[token], output=True)
    with new_context(model) as by_embedding, new_context(model) as by_token:
        by_embedding.decode(batch)
        by_token.decode(Batch.of([9, 200], all_outputs=True))
        assert_same(by_embedding.logits(), by_token.logits())


def test_mean_pooling(llama):
    batch = batch_of([0, 0, 0])
    with new_context(llama, embeddings=True, pooling="mean") as context:
        context.decode(batch)
        assert_same(context.pooled_embedding(0), alone(llama, batch, Context.embeddings, embeddings=True).mean(axis=0))


def test_a_row_is_named_by_its_place_in_the_batch(llama):
    batch = batch_of([0, 1, 0, 1], outputs=[1, 2])
    expected = alone(llama, batch, Context.logits)
    with new_context(llama) as context:
        context.decode(batch)
        assert_same(context.logits(1), expected[1])
        assert_same(context.logits(-2), expected[2])


def test_arrays_outlive_the_next_batch_and_the_model(llama):
    model = Model(llama.path)
    context = new_context(model)
    context.decode([1, 2, 3])
    row, matrix = context.logits(2), context.logits()
    expected = row.tolist()
    context.decode(batch_of([1] * 30))
    model.close()
    del context, model
    gc.collect()
    assert row.tolist() == matrix[0].tolist() == expected


def test_a_context_keeps_its_model_alive(llama):
    context = new_context(Model(llama.path))
    gc.collect()
    batch = batch_of([0, 0])
    context.decode(batch)
    assert_same(context.logits(), alone(llama, batch, Context.logits))


def test_truncating_a_sequence_takes_back_its_tokens(llama):
    with new_context(llama) as context, new_context(llama) as fresh:
        context.decode([1, 2, 3, 4])
        assert context.memory.truncate(0, 2)
        assert context.memory.next_position(0) == 2
        context.decode([9])
        fresh.decode([1, 2, 9])
        assert_same(context.logits(), fresh.logits())
        context.memory.clear()
        assert context.memory.next_position(0) == 0


def test_a_sampler_serves_its_own_sequence_only(llama):
    batch = batch_of([0, 1])
    expected = alone(llama, batch, Context.logits)
    with new_context(llama) as context:
        context.attach_sampler(0, Greedy())
        context.decode(batch)
        assert context.sampled_token(0) == expected[0].argmax()
        assert_same(context.logits(1), expected[1])


def test_a_seeded_sampler_draws_from_its_top_k(llama):
    def draws(seed):
        with new_context(llama) as context:
            context.attach_sampler(0, TopK(3), Temperature(2.0), Dist(seed))
            for _ in range(30):
                context.memory.clear()
                context.decode([10])
                yield context.sampled_token(0)

    assert set(draws(1)) == set(alone(llama, batch_of([0]), Context.logits)[0].argsort()[-3:])
    assert list(draws(1)) == list(draws(1)) != list(draws(2))
