"""A request's n-gram drafts do not depend on what its slot served before."""

import pytest

from support.server import Server, needs_server

pytestmark = needs_server

TEXT = list(range(40, 70))
MISLEADING = [token for start in range(26) for token in [*TEXT[start : start + 4], 120]]


def drafts_of_a_copy(server, text, prompt):
    """A grammar makes the random model write the text twice."""
    grammar = 'root ::= "' + bytes(token - 3 for token in text * 2).decode() + '"'
    timings = server.complete([1, *prompt], grammar=grammar, ignore_eos=False, n_predict=2 * len(text))["timings"]
    return timings["draft_n_accepted"], timings["draft_n"]


@pytest.mark.parametrize(("kind", "repeats"), [("ngram-cache", 2), ("ngram-map-k", 10), ("ngram-map-k4v", 10)])
def test_after_another_request(llama, kind, repeats):
    """Stale counts must outweigh the prompt's own, and stale positions must lie inside the prompt."""
    options = ["--spec-type", kind]
    if kind != "ngram-cache":
        options += [f"--spec-{kind}-size-n", "3", f"--spec-{kind}-size-m", "8"]
    with Server(llama.path, *options) as fresh, Server(llama.path, *options) as used:
        expected = drafts_of_a_copy(fresh, TEXT, TEXT * repeats)
        drafts_of_a_copy(used, MISLEADING[:20], MISLEADING * 2)
        assert drafts_of_a_copy(used, TEXT, TEXT * repeats) == expected
    assert expected[0] > 0
