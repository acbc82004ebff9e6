"""Speed of `score` and `generate_many` against one call after another, as CPU time on one thread.

scripts/benchmarks/batches runs this. The two
ways take turns, each ratio is the median over the rounds, and both must give the same values.
"""

import argparse
import itertools
import statistics
import sys
import time
from pathlib import Path

from patchq_engine import (
    Context,
    Greedy,
    IgnoreEos,
    Model,
    Sampler,
    chat_tokens,
    generate,
    generate_many,
    score,
)

TEXT = (Path(__file__).parents[2] / "LICENSE").read_text()
ENDINGS = [" The first answer is the right one.", " No, it is not.", " It may be so in some cases.", " Nobody can say."]
TASKS = ["Write a story about", "Write a poem about", "List some facts about", "Explain to a child the history of"]
TOPICS = ["the sea", "a lighthouse", "bread", "the moon", "a bicycle", "glass", "an old map", "winter in the city"]
N_NEW = 64


def race(title, apart, together, rounds):
    """Print how many times as fast `together` is, and return whether its results are the same."""
    seconds = {apart: [], together: []}
    results = []
    for number in range(rounds):
        for contender in (together, apart) if number % 2 else (apart, together):
            started = time.process_time()
            results.append(contender())
            seconds[contender].append(time.process_time() - started)
    ratios = [slow / fast for slow, fast in zip(*seconds.values(), strict=True)]
    times = " against ".join(f"{statistics.median(seconds[contender]):.2f} s" for contender in (together, apart))
    is_same = all(result == results[0] for result in results)
    speed = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    print(f"{title}: {speed}, {times}, {'the same' if is_same else 'OTHER'} values", flush=True)
    return is_same


def race_scoring(model, rounds):
    context = Context(model, n_ctx=1024, n_threads=1)
    prompt = model.vocab.tokenize(TEXT * 3)[:500]

    def from_nothing(continuations):
        context.memory.truncate(None)
        return score(context, prompt, continuations)

    def apart():
        return [from_nothing([ending])[0] for ending in ENDINGS]

    return race("score, 4 continuations of 500 tokens", apart, lambda: from_nothing(ENDINGS), rounds)


def race_generation(model, slots, rounds):
    questions = [f"{task} {topic}." for topic, task in itertools.product(TOPICS, TASKS)]
    prompts = [chat_tokens(model, [{"role": "user", "content": question}]) for question in questions]
    sampler = Sampler(model, IgnoreEos(), Greedy())
    single = Context(model, n_ctx=256, n_threads=1)
    shared = Context(model, n_ctx=256 * slots, n_seq_max=slots, n_threads=1)

    def apart():
        """Each reuses the start that it shares with the one before, as `generate` does by default."""
        single.memory.truncate(None)
        return [generate(single, prompt, N_NEW, sampler=sampler).finish().tokens for prompt in prompts]

    def together():
        shared.memory.truncate(None)
        return [result.tokens for result in generate_many(shared, prompts, N_NEW, sampler=sampler)]

    return race(f"generate_many, 32 prompts in {slots} sequences, {N_NEW} tokens each", apart, together, rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--sequences", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    model = Model(arguments.model)
    is_same = race_scoring(model, arguments.rounds)
    is_same &= race_generation(model, arguments.sequences, arguments.rounds)
    sys.exit(not is_same)


if __name__ == "__main__":
    main()
