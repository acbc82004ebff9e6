"""Attaching or detaching backend samplers between a decode and its first read changes nothing that is read."""

from patchq_engine import Context, Greedy
from support.engine import alone, assert_same, batch_of, new_context

# The engine computes sequence 0 first, so it writes row 3 before row 2.
BATCH = batch_of([0, 1, 1, 0], outputs=[2, 3])


def test_attaching_a_sampler_before_the_read(llama):
    with new_context(llama) as context:
        context.decode(BATCH)
        context.attach_sampler(0, Greedy())
        assert_same(context.logits(), alone(llama, BATCH, Context.logits)[2:])


def test_detaching_the_samplers_before_the_read(llama):
    expected = alone(llama, BATCH, Context.logits)[2:].argmax(axis=1).tolist()
    assert expected[0] != expected[1]
    with new_context(llama) as context:
        for seq in (0, 1):
            context.attach_sampler(seq, Greedy())
        context.decode(BATCH)
        for seq in (0, 1):
            context.detach_sampler(seq)
        assert [context.sampled_token(2), context.sampled_token(3)] == expected
