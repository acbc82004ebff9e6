"""The debug log gives a rejection's index, both tokens and both logits."""

import re

import pytest

from support.engine import assert_same, new_context
from support.server import ASCII_ONLY, PROMPT, Server, draft_model, needs_server

pytestmark = needs_server

LINE = r"draft rejected at index (\d+): draft token (\d+) \(logit (\S+)\), target token (\d+) \(logit (\S+)\)"


@pytest.mark.parametrize(("sampling", "temperature"), [("greedy", 0), ("probabilistic", 0.3)])
def test_the_first_rejection(qwen35, llama, sampling, temperature):
    with Server(qwen35.path, "--verbose", *draft_model(llama.path, sampling)) as server:
        tokens = server.complete(temperature=temperature, seed=1, **ASCII_ONLY)["tokens"]
        found = re.search(LINE, server.log)
    assert found
    index, draft, draft_logit, target, target_logit = found.groups()
    position = 1 + int(index)  # the first token comes from the prompt's own pass
    assert int(target) == tokens[position] != int(draft)
    with new_context(qwen35) as context:
        context.decode(PROMPT + tokens[:position])
        assert_same([float(draft_logit), float(target_logit)], context.logits(-1)[[int(draft), int(target)]])
