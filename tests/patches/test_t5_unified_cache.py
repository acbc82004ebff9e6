"""T5 takes flash attention with a shared cache, so a sequence has the same bits whatever `n_seq_max` is."""

from patchq_engine import Batch
from support.exact import assert_same_bits, exact_context, needs_cpu, random_tokens

pytestmark = needs_cpu


def test_alone_and_behind_another_sequence(tiny):
    source, target = random_tokens(21), random_tokens(5, 1)
    alone = exact_context(tiny("t5"))
    alone.encode(source)
    alone.decode(target)
    both = exact_context(tiny("t5"), n_seq_max=2, kv_unified=True)
    both.encode(Batch(Batch.of([4, 5, 6]).rows + Batch.of(source, seq=1).rows))
    both.decode(Batch(Batch.of([9]).rows + Batch.of(target, seq=1).rows))
    assert_same_bits(both.logits(-1), alone.logits(-1))
