"""Speed of `generate`, as ratios within one run. scripts/benchmarks/speculation prepares what this needs.

Contenders take turns, round after round, and each ratio is the median over the rounds, so a machine that drifts moves
both sides alike. Every run must give the serial tokens.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from patchq_engine import (
    Context,
    Greedy,
    IgnoreEos,
    Model,
    NgramDrafter,
    Sampler,
    chat_tokens,
    generate,
)
from patchq_engine.parity import PROMPTS
from patchq_engine.raw import INCLUDE_DIR, LIB_DIR

N_NEW = 256
PASSAGE = (Path(__file__).parents[2] / "LICENSE").read_text().partition("Permission")[2].replace("\n", " ")

PEER = """
import json, sys, time, llama_cpp
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding
path, threads, guesses, count, prompt, ends = json.loads(sys.argv[1])
drafter = LlamaPromptLookupDecoding(num_pred_tokens=guesses)
options = dict(n_ctx=1024, n_threads=threads, n_threads_batch=threads, logits_all=True, verbose=False)
model = llama_cpp.Llama(path, draft_model=drafter, **options)
def ban(_, scores):
    scores[ends] = float("-inf")
    return scores
model.eval(prompt[:1]); model.reset()
stream = model.generate(prompt, temp=0, repeat_penalty=1, logits_processor=llama_cpp.LogitsProcessorList([ban]))
tokens = [next(stream)]
started = time.perf_counter()
tokens += [next(stream) for _ in range(count - 1)]
print(json.dumps([time.perf_counter() - started, tokens]))
"""


def ours(context, prompt, drafter=None, windows=1):
    """Seconds from the first token to the last, and the tokens. No draft rides on the prompt's own pass."""
    sampler = Sampler(context.model, IgnoreEos(), Greedy())
    guess = drafter() if drafter else None
    late = guess and (lambda tokens, limit: guess(tokens, limit) if len(tokens) > len(prompt) else [])
    stream = generate(context, prompt, N_NEW, sampler=sampler, drafter=late, windows=windows, n_past=0)
    next(stream)
    started = time.perf_counter()
    stream.finish()
    return time.perf_counter() - started, stream.tokens


def plain(arguments, lib_dir, prompt, count=N_NEW, with_prompt=False, **variables):
    command = [arguments.work / "plain-loop", lib_dir, arguments.model, *map(str, [arguments.threads, count, *prompt])]
    first, rest, *tokens = subprocess.check_output(
        command, env={**os.environ, "LD_LIBRARY_PATH": str(lib_dir), **variables}
    ).split()
    return float(first) * with_prompt + float(rest), list(map(int, tokens))


def peer(arguments, model, prompt, guesses):
    job = [str(arguments.model), arguments.threads, guesses, N_NEW, prompt, sorted(model.vocab.end_tokens)]
    return json.loads(subprocess.check_output([arguments.peer, "-c", PEER, json.dumps(job)]))


def race(title, contenders, rounds):
    """The first contender is the baseline."""
    seconds, notes = {name: [] for name in contenders}, {}
    baseline, expected = next(iter(contenders)), None
    for number in range(rounds):
        for name in list(contenders)[:: -1 if number % 2 else 1]:
            elapsed, tokens = contenders[name]()
            seconds[name].append(elapsed)
            expected = expected or tokens
            if tokens != expected:
                notes[name] = (
                    f"  OTHER TOKENS from {[a == b for a, b in zip(tokens, expected, strict=True)].index(False)}"
                )
    print(f"\n{title}")
    for name, times in seconds.items():
        ratios = [base / own for base, own in zip(seconds[baseline], times, strict=True)]
        speed = f"{statistics.median(ratios):.3f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"  {name:34}{statistics.median(times):6.2f} s  {speed}{notes.get(name, '')}", flush=True)
    return not any(name for name in notes if not name.startswith("llama-cpp-python"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="a folder for the C++ loop")
    parser.add_argument("--stock", type=Path, help="the lib folder of a wheel built with no patches")
    parser.add_argument("--peer", type=Path, help="a Python that has llama-cpp-python")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    link = [
        f"-L{LIB_DIR}",
        f"-Wl,-rpath-link,{LIB_DIR}",
        "-lllama",
        "-lggml",
        "-ldl",
        "-o",
        arguments.work / "plain-loop",
    ]
    subprocess.run(["c++", "-O2", Path(__file__).with_name("plain-loop.cpp"), f"-I{INCLUDE_DIR}", *link], check=True)
    model = Model(arguments.model)
    context = Context(model, n_ctx=1024, n_threads=arguments.threads)
    context.decode([0])
    tasks = {
        "prose": chat_tokens(model, [{"role": "user", "content": PROMPTS["story"]}]),
        # The model is too small to copy on request, so the copy is begun for it.
        "copy": model.vocab.tokenize(f"Text:\nPermission{PASSAGE * 2}\n\nThe same text again:\nPermission is"),
    }
    same = True
    for task, prompt in tasks.items():
        contenders = {
            "generate, serial": partial(ours, context, prompt),
            "plain C++ loop": partial(plain, arguments, LIB_DIR, prompt),
            "generate, n-gram": partial(ours, context, prompt, NgramDrafter),
            "generate, n-gram, two windows": partial(ours, context, prompt, NgramDrafter, 2),
        }
        # Its documentation advises 2 guesses on a CPU, and its default is 10.
        for guesses in (2, 10) if arguments.peer else ():
            contenders[f"llama-cpp-python, {guesses} guesses"] = partial(peer, arguments, model, prompt, guesses)
        same &= race(f"{task}: {N_NEW} tokens after {len(prompt)}", contenders, arguments.rounds)
    if arguments.stock:
        prompt = (tasks["copy"] * 2)[:512]
        libraries = {"stock": arguments.stock, "patched": LIB_DIR}
        contenders = {
            name: partial(plain, arguments, path, prompt, 128, True, NO_EXACT="1") for name, path in libraries.items()
        }
        same &= race("plain C++ loop, not exact: a prompt of 512 and 128 tokens", contenders, 2 * arguments.rounds)
    sys.exit(not same)


if __name__ == "__main__":
    main()
