"""When only some rows of an EAGLE3 decode are outputs, it gives those rows and not the first ones."""

import pytest

from patchq_engine import Context
from support.engine import alone, assert_same, batch_of, new_context


@pytest.mark.parametrize("masked", [True, False], ids=["masked", "unmasked"])
@pytest.mark.parametrize("outputs", [[3], [1, 2]], ids=str)
def test_some_rows_as_outputs(eagle3, outputs, masked):
    batch = batch_of([0, 0, 0, 0], outputs, embedding_width=eagle3.n_embd)
    nextn = alone(eagle3, batch, Context.nextn_embeddings, Context.set_nextn)
    with new_context(eagle3) as context:
        context.set_nextn(masked=masked)
        context.decode(batch)
        assert_same(context.logits(), alone(eagle3, batch, Context.logits)[outputs])
        assert_same(context.nextn_embeddings(), nextn[outputs] if masked else nextn)
