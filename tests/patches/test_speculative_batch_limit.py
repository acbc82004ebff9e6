"""Drafts that add up to more than the batch are shortened."""

import pytest

from support.server import Server, draft_model, needs_server, ngram

pytestmark = needs_server


@pytest.mark.parametrize("drafter", ["ngram", "model"])
@pytest.mark.parametrize("name", ["llama", "qwen35"])
def test_four_slots_in_a_batch_of_32(request, name, drafter):
    path = request.getfixturevalue(name).path
    options = ngram() if drafter == "ngram" else [*draft_model(path), "--spec-draft-p-min", "0"]
    with Server(
        path, *options, "--spec-draft-n-max", "12", "--spec-ngram-mod-n-max", "40", "-b", "32", slots=4
    ) as server:
        alone = server.complete()["tokens"]
        replies = server.complete(n_cmpl=4)
    assert all(reply["tokens"] == alone and reply["timings"]["draft_n"] > 0 for reply in replies)
