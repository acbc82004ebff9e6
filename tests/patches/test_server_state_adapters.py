"""The server saves and loads a state under the adapters that computed it, and not those of its last batch."""

import urllib.error

import pytest

from support import tiny_models
from support.server import PROMPT, Server, needs_server

pytestmark = needs_server

OFF = [{"id": 0, "scale": 0}]
OTHER = [1, *range(100, 130)]


@pytest.fixture
def adapted(llama, tmp_path):
    return [llama.path, "--lora", tiny_models.write_lora(tmp_path / "lora.gguf")[0]]


def test_a_slot_file(llama, adapted, tmp_path):
    files = ["--slot-save-path", tmp_path]
    with Server(*adapted, *files, slots=2) as server:
        expected = server.complete(id_slot=0, n_predict=8)["tokens"]
        server.complete(OTHER, id_slot=1, n_predict=1, lora=OFF)
        server.post("/slots/0?action=save", filename="state")
    with Server(llama.path, *files) as plain, pytest.raises(urllib.error.HTTPError, match="400"):
        plain.post("/slots/0?action=restore", filename="state")
    with Server(*adapted, *files) as server:
        server.post("/slots/0?action=restore", filename="state")
        reply = server.complete(n_predict=8, cache_prompt=True)
    assert (reply["tokens"], reply["timings"]["cache_n"]) == (expected, len(PROMPT) - 1)


def test_the_prompt_cache(adapted):
    with Server(*adapted, "--cache-ram", "64") as server:
        expected = server.complete(n_predict=8, cache_prompt=True)["tokens"]
        server.complete(OTHER, n_predict=1, lora=OFF, cache_prompt=True)
        reply = server.complete(n_predict=8, cache_prompt=True)
    assert (reply["tokens"], reply["timings"]["cache_n"]) == (expected, len(PROMPT) - 1)
