"""Several sequences with several tokens each do not mix."""

from support.engine import alone, assert_same, batch_of, new_context


def test_two_sequences_of_three_tokens(tiny):
    batch = batch_of([0, 0, 0, 1, 1, 1])
    with new_context(tiny("plamo2")) as context:
        context.decode(batch)
        assert_same(context.logits(), alone(tiny("plamo2"), batch, lambda context, row: context.logits(row)))
