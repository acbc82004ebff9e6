"""A greedy request's drafts do not depend on the temperature of the request before it."""

from support.server import Server, draft_model, needs_server

pytestmark = needs_server


def test_after_a_cold_request(llama):
    """A low temperature makes every guess look certain, so that none falls below `p_min`."""
    with Server(llama.path, *draft_model(llama.path, "probabilistic"), "--spec-draft-p-min", "0.2") as server:
        expected = server.complete(n_predict=30)["timings"]["draft_n"]
        server.complete(n_predict=5, temperature=0.01, seed=1)
        assert server.complete(n_predict=30)["timings"]["draft_n"] == expected
