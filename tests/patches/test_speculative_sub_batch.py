"""Requests whose tokens fit the shared cache are served, even when their drafts do not fit beside them."""

import pytest

from support.server import PROMPT, Server, needs_server, ngram

pytestmark = needs_server


@pytest.mark.parametrize("name", ["llama", "qwen35"])
def test_two_requests_that_nearly_fill_the_cache(request, name):
    """A grammar ends each of them, so the server cannot know how short the last drafts should be."""
    model, prompts = request.getfixturevalue(name), [[1, 10 + slot, *PROMPT[2:]] for slot in range(2)]
    options = {"grammar": "root ::= [a-h]{66}", "ignore_eos": False, "n_predict": 150}
    with Server(model.path) as serial:
        expected = [serial.complete(prompt, **options)["tokens"] for prompt in prompts]
    with Server(model.path, *ngram(), "--kv-unified", slots=2, n_ctx=128) as server:
        assert [reply["tokens"] for reply in server.complete(prompts, **options)] == expected
        assert "retrying with smaller batch size" in server.log
