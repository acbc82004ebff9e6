"""A context can be made when the number of sequences does not divide the micro-batch."""

import gguf
import pytest

from patchq_engine import Batch
from support import tiny_models
from support.device import load_on_device
from support.engine import assert_same, batch_of, new_context
from support.tracked import Tracked


@pytest.mark.parametrize("from_the_start", [True, False], ids=["on-from-the-start", "switched-on-later"])
def test_a_classifier_on_the_mean(tmp_path, from_the_start):
    path = tiny_models.write_reranker(tmp_path / "m.gguf", **{"classifier.pooling_type": gguf.PoolingType.MEAN.value})
    batch = batch_of([0, 1, 2, 0, 1, 2])
    with load_on_device(path) as model:
        three = new_context(model, n_seq_max=3, n_ubatch=512, embeddings=from_the_start)
        three.set_embeddings()
        three.decode(batch)
        four = new_context(model, embeddings=True)
        four.decode(Batch(batch.rows[2::3]))
        assert_same(three.pooled_embedding(2), four.pooled_embedding(2))


def test_a_model_that_reserves_a_graph_of_one_sequence(tiny):
    tracked = Tracked(tiny("kimi-linear"), n_seq_max=3, n_ubatch=32, kv_unified=False)
    tracked.decode(range(3), 4)
    tracked.check()
