"""A drafter that goes on from the target's hidden state guesses alike whatever its slot served before."""

import re
import time

import pytest

from support import tiny_models
from support.exact import needs_cpu
from support.server import ASCII_ONLY, Server, needs_server

pytestmark = [needs_server, needs_cpu]

PROMPT, OTHER = [1, 40, 41, 42], [1, *range(60, 90)]  # short, so that one wrong row of the drafter's cache has weight


@pytest.fixture(params=["mtp", "eagle3"])
def server(request, tmp_path, llama):
    if request.param == "mtp":
        options = [tiny_models.write_qwen35(tmp_path / "m.gguf", mtp=True), "--spec-type", "draft-mtp"]
    else:
        drafter = tiny_models.write_eagle3(tmp_path / "m.gguf", [0, 1, 1])  # a llama does not give its last output
        options = [llama.path, "--spec-type", "draft-eagle3", "-md", drafter]
    with Server(*options, "--spec-draft-n-max", "2", "--spec-draft-p-min", "0", "--verbose", slots=2) as running:
        yield running


def guesses(server, prompt, **options):
    """For each of the two slots, the candidates that its drafter logs during a request."""
    start = len(server.log)
    server.complete(prompt, n_predict=6, **ASCII_ONLY, **options)
    while server.log[start:].count("stop processing") < options.get("n_cmpl", 1):  # another thread writes the log
        time.sleep(0.01)
    return [re.findall(rf"seq_id {seq}, draft candidate (.*?\))", server.log[start:]) for seq in range(2)]


def test_the_same_request_again(server):
    expected = guesses(server, PROMPT, id_slot=0)[0]
    guesses(server, OTHER, id_slot=0)
    assert guesses(server, PROMPT, id_slot=0)[0] == expected != []


def test_a_second_completion(server):
    guesses(server, OTHER, n_cmpl=2)
    first, second = guesses(server, PROMPT, n_cmpl=2)
    assert first == second != []
