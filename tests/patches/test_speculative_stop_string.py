"""When a stop string ends inside an accepted draft, the cache keeps nothing that serial decoding would not have."""

import pytest

from support.server import PROMPT, Server, draft_model, needs_server

pytestmark = needs_server

LETTERS = {"logit_bias": [[token, False] for token in range(259) if not "a" <= chr(max(token - 3, 0)) <= "z"]}


@pytest.mark.parametrize("name", ["llama", "qwen35"])
def test_at_each_place_in_a_draft(request, name):
    """The model drafts for itself, so drafts are accepted up to a token that is banned."""
    model, unevaluated = request.getfixturevalue(name), []
    with Server(model.path) as serial, Server(model.path, *draft_model(model.path)) as server:
        whole = serial.complete(**LETTERS)
        for end in range(4, 30):
            reply = server.complete(stop=[whole["content"][:end]], **LETTERS)
            assert (reply["stop_type"], reply["tokens"]) == ("word", whole["tokens"][:end])
            unevaluated.append(len(PROMPT) + end - reply["tokens_cached"])
            following = server.complete(PROMPT + reply["tokens"], n_predict=5, cache_prompt=True, **LETTERS)
            assert following["tokens"] == whole["tokens"][end : end + 5]
            assert following["timings"]["prompt_n"] == unevaluated[-1]
    # A recurrent state may have gone back to its checkpoint.
    assert min(unevaluated) == 1 and (name == "qwen35" or max(unevaluated) == 1)
