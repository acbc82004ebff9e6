"""Texts that do not fit the shared cache together are embedded in turn, each whole."""

from support import tiny_models
from support.engine import assert_same
from support.exact import random_tokens
from support.server import Server, needs_server

pytestmark = needs_server


def test_three_texts_in_a_cache_for_one(tmp_path):
    """Without causal attention a batch may be larger than the cache."""
    model = tiny_models.write_llama(tmp_path / "m.gguf", **{"attention.causal": False})
    texts = [random_tokens(200, seed) for seed in range(3)]
    options = ["--embeddings", "--pooling", "mean", "-b", "1024", "-ub", "1024"]
    with Server(model, *options, "--kv-unified", slots=4, n_ctx=64) as server:
        expected = [server.post("/embeddings", input=[text])[0]["embedding"] for text in texts]
        found = [reply["embedding"] for reply in server.post("/embeddings", input=texts)]
        assert "retrying with smaller batch size" in server.log
    assert_same(found, expected)
