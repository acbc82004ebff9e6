"""The server lets a slot use the length to which YaRN extends the model, and no more."""

import pytest

from support.server import Server, needs_server

pytestmark = needs_server


@pytest.mark.parametrize(("options", "length"), [([], 512), (["--rope-scaling", "yarn", "--rope-scale", "2"], 1024)])
def test_a_response_ends_there(llama, options, length):
    with Server(llama.path, *options, n_ctx=2048) as server:
        reply = server.complete([5] * (length - 20), n_predict=80)
    assert reply["truncated"] and 15 < len(reply["tokens"]) <= 20
