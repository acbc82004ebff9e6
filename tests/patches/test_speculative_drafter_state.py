"""An MTP drafter, which keeps a state outside its context, guesses after a checkpoint restore as it would without."""

import re

import pytest

from support.near_ties import RESTORED, drafting
from support.server import ASCII_ONLY, Server, needs_server

pytestmark = needs_server

PROMPT = [1, 40, 41, 42]  # short, so that one wrong row of the drafter's cache has weight


def first_guesses(log):
    """By position, the probabilities of the drafter's best candidates for its first guess, from the debug log."""
    guesses, probabilities = {}, []
    for found in re.finditer(
        r"draft candidate +\d+, pos +0: +\d+ \( *([\d.]+)\)|generate_draft: .*pos_next=(\d+)", log
    ):
        if found[1]:
            probabilities.append(float(found[1]))
        elif probabilities:
            guesses[int(found[2])], probabilities = probabilities, []
    return guesses


def test_against_the_same_text_as_a_prompt(request):
    model, drafter = drafting(request, "mtp")
    with Server(model, "--verbose", *drafter) as server:
        text = PROMPT + server.complete(PROMPT, **ASCII_ONLY)["tokens"]
        after_a_restore = first_guesses(server.log.partition(RESTORED)[2])
    assert len(after_a_restore) >= 5
    without_ngrams = [str(option).removeprefix("ngram-mod,") for option in drafter]
    for position, probabilities in list(after_a_restore.items())[::2]:
        with Server(model, "--verbose", *without_ngrams) as server:
            server.complete(text[:position], n_predict=4, **ASCII_ONLY)
            assert probabilities == pytest.approx(first_guesses(server.log)[position], abs=0.0015)
