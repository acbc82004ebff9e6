"""Serial decoding as the reference, samplers to try, and drafters that are right or wrong on purpose."""

import functools

from patchq_engine import AdaptiveP, Dist, Dry, Greedy, IgnoreEos, MinP, Penalties, Sampler, Temperature, TopK, TopP
from support.engine import new_context

# Its letters and digits are what the penalties act on, and its first tokens would break the grammar.
PROMPT = [1, *(3 + byte for byte in b"!? ab1 ab1 cd2")]
GRAMMAR = 'root ::= ([a-f]{1,3} [0-9] " ")+'
SAMPLERS = {
    "greedy": ([Greedy()], None),
    "seeded": ([TopK(40), TopP(0.95), MinP(0.01), Temperature(0.9), Dist(11)], None),
    "penalties": ([Penalties(1.5, 0.4, 0.2, last_n=16), Greedy()], None),
    "dry": ([Dry(3.0, allowed_length=1), Greedy()], None),
    "grammar": ([Greedy()], GRAMMAR),
    "adaptive-p": ([AdaptiveP(0.05, seed=3)], None),
    "everything": ([Penalties(1.3, 0.2), Dry(1.0), Temperature(0.7), Dist(5)], GRAMMAR),
}
# How a rejected guess is taken back: by removal, by checkpoint and replay, or by snapshot where the window is short.
MEMORIES = {"attention": ("llama", 0), "checkpoints": ("qwen35", 0), "snapshots": ("qwen35", 3)}


def new_sampler(model, name):
    stages, grammar = SAMPLERS[name]
    return Sampler(model, IgnoreEos(), *stages, grammar=grammar)


@functools.cache
def serial(model, name, count=40):
    """The tokens of a plain loop with no verifier in it, and the logits that each was picked from."""
    sampler, tokens, logits = new_sampler(model, name), [], []
    sampler.accept_prompt(PROMPT)
    with new_context(model) as context:
        for _ in range(count):
            context.decode(tokens[-1:] or PROMPT)
            logits.append(context.logits(-1))
            tokens.append(sampler.sample(logits[-1]))
    return tokens, logits


def oracle(expected, length, is_wrong=lambda index: False):
    """Drafts `length` of the expected tokens, with another token at each index of the draft that `is_wrong`."""

    def draft(tokens, limit):
        start, size = len(tokens) - len(PROMPT), min(limit, length() if callable(length) else length)
        return [(token + is_wrong(index)) % 259 for index, token in enumerate(expected[start : start + size])]

    return draft
