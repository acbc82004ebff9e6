"""A batch of several micro-batches gives right logits when a sliding window's cells are reused out of order."""

from patchq_engine import Batch
from support.engine import assert_same, new_context
from support.tracked import Tracked


def test_a_later_micro_batch_takes_nothing_from_an_earlier_one(tiny):
    model = tiny("gemma3")
    tracked = Tracked(model, n_ubatch=4, n_rs_seq=0, n_seq_max=2, swa_full=False)
    # Sequence 0 gets cells 0 to 3 and 100 to 103, of 256. The other goes round, so that the next cell to be used is 92.
    for seq, count in [(0, 4), (1, 96), (0, 4), (1, 241)]:
        tracked.decode([seq], count)
    batch = Batch.of(range(20, 36), all_outputs=True)
    tracked.context.decode(batch)
    with new_context(model) as fresh:
        fresh.decode(tracked.tokens[0])
        fresh.decode(batch)
        assert_same(tracked.context.logits(), fresh.logits())
