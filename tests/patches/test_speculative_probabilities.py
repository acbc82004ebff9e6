"""With a drafter, `post_sampling_probs` gives the probabilities that it gives without one."""

import pytest

from support.exact import needs_cpu
from support.server import ASCII_ONLY, Server, draft_model, needs_server

pytestmark = [needs_server, needs_cpu]

REQUEST = {"temperature": 0.3, "seed": 1, "n_predict": 40, "n_probs": 3, "post_sampling_probs": True} | ASCII_ONLY


@pytest.mark.parametrize("sampling", ["greedy", "probabilistic"])
@pytest.mark.parametrize("name", ["llama", "qwen35"])
def test_against_serial_decoding(request, name, sampling):
    path = request.getfixturevalue(name).path
    with Server(path) as serial, Server(path, *draft_model(path, sampling), "--spec-draft-p-min", "0") as drafting:
        expected, found = serial.complete(**REQUEST), drafting.complete(**REQUEST)
    assert 0 < found["timings"]["draft_n_accepted"] < found["timings"]["draft_n"]
    assert found["completion_probabilities"] == expected["completion_probabilities"]
