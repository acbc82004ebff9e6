"""The swaps of a decode that was never read are not applied to the rows of the encode that follows."""

import numpy as np
import pytest

from patchq_engine import Batch
from support.engine import assert_same, batch_of, new_context


# Masked rows are put in order by `output_swaps`, and unmasked ones by `embd_batch_idxs`.
@pytest.mark.parametrize("masked", [True, False], ids=["masked", "unmasked"])
def test_encode_after_an_unread_decode(eagle3, masked):
    features = Batch()
    for values in np.random.default_rng(2).normal(size=(6, 3 * eagle3.n_embd)):
        features.add(seq=2, embedding=values)

    with new_context(eagle3) as fresh, new_context(eagle3) as context:
        fresh.set_nextn(masked=masked)
        fresh.encode(features)

        context.set_nextn(masked=masked)
        context.decode(batch_of([0, 1, 0, 1, 0, 1], embedding_width=eagle3.n_embd))
        context.encode(features)
        assert_same(context.nextn_embeddings(), fresh.nextn_embeddings())
