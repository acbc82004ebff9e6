"""A response that runs into the end of the context has as many tokens with speculation as without."""

import pytest

from support.server import PROMPT, Server, draft_model, needs_server

pytestmark = needs_server


@pytest.mark.parametrize("name", ["llama", "qwen35"])
def test_a_draft_that_reaches_the_end_of_the_context(request, name):
    model = request.getfixturevalue(name)
    prompts = [(PROMPT * 4)[:length] for length in (230, 233, 236)]
    with (
        Server(model.path, n_ctx=256) as serial,
        Server(model.path, *draft_model(model.path), n_ctx=256) as speculative,
    ):
        for prompt in prompts:
            expected, found = serial.complete(prompt), speculative.complete(prompt)
            assert expected["truncated"] and found["timings"]["draft_n_accepted"] > 10
            assert found["tokens"] == expected["tokens"]
