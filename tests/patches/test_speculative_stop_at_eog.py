"""When a draft runs past the end of generation, the cache keeps what serial decoding would have left in it."""

from collections import Counter

import pytest

from support.server import PROMPT, Server, draft_model, needs_server

pytestmark = needs_server

SAMPLED = {"temperature": 0.5, "top_k": 10, "n_predict": 200}


@pytest.mark.parametrize("sampling", ["probabilistic", "greedy"])
@pytest.mark.parametrize("name", ["llama", "qwen35"])
def test_no_token_is_kept_after_the_end(request, name, sampling):
    """The model drafts for itself, so drafts are accepted, and the token that it likes best is made the end."""
    model = request.getfixturevalue(name)
    prompts = [[1, 10 + seed, *PROMPT[2 : 10 + seed]] for seed in range(40)]
    options = SAMPLED | ({"temperature": 0} if sampling == "greedy" else {})
    with Server(model.path) as serial:
        seen = Counter(
            token for prompt in prompts for token in set(serial.complete(prompt, seed=1, **options)["tokens"])
        )
    end = ["--override-kv", f"tokenizer.ggml.eos_token_id=int:{seen.most_common(1)[0][0]}"]
    with Server(model.path, *end, *draft_model(model.path, sampling)) as server:
        replies = [
            server.complete(prompt, seed=seed, ignore_eos=False, **options) for seed, prompt in enumerate(prompts)
        ]
    ended = [reply for reply in replies if reply["stop_type"] == "eos"]
    assert len(ended) >= 15
    # The end token is counted as predicted, and is never evaluated.
    assert {reply["tokens_cached"] - reply["tokens_evaluated"] - reply["tokens_predicted"] for reply in ended} == {-1}
