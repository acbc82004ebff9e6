"""Exact mode against `exact=False`, as ratios within one run. scripts/benchmarks/exact prepares what this needs.

The two modes take turns, and a speed is the median of the ratios of neighbouring turns.
"""

import argparse
import math
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from quantize import quantize

from patchq_engine import Batch, Context, Model
from support import tiny_models, weight_types

TURNS = {1: 10, 2: 5, 3: 3, 4: 3, 8: 3, 256: 1}  # in a round, by the rows in a batch
LEAST_BYTES = 64 << 20  # that one row reads, which is more than the processor's cache should hold
WIDTH, KV_WIDTH, INNER = 2048, 512, 8192  # as in Llama 3.2 1B
EXPERTS, EXPERTS_USED, EXPERT_INNER = 32, 8, 512
CACHES = [(True, "f16"), (False, "f16"), (True, "bf16"), (True, "f32"), (True, "q8_0"), (True, "q4_0")]
TEXT = "".join(path.read_text() for path in sorted(Path(__file__).parents[2].glob("docs/**/*.md")))

PEAK_MEMORY = """
import sys, pathlib, patchq_engine
context = patchq_engine.Context(patchq_engine.Model(sys.argv[1]), n_ctx=1024, exact=sys.argv[2] == "True")
context.decode([5] * 856)
context.decode([5])
print(pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


def write_layers(path, add_matrix, bytes_per_weight, experts=False):
    """Writes as many random layers of a 1B model as take LEAST_BYTES."""
    layer = {"attn_norm": (WIDTH,), "attn_q": (WIDTH, WIDTH), "attn_k": (WIDTH, KV_WIDTH), "attn_v": (WIDTH, KV_WIDTH)}
    layer |= {"attn_output": (WIDTH, WIDTH), "ffn_norm": (WIDTH,)}
    keys = {"context_length": 16384, "embedding_length": WIDTH, "feed_forward_length": INNER}
    keys |= {"attention.head_count": 32, "attention.head_count_kv": 8}
    if experts:
        inner_used = EXPERTS_USED * EXPERT_INNER
        layer |= {f"ffn_{part}_exps": (WIDTH, EXPERT_INNER, EXPERTS) for part in ("gate", "up")}
        layer |= {"ffn_down_exps": (EXPERT_INNER, WIDTH, EXPERTS), "ffn_gate_inp": (WIDTH, EXPERTS)}
        keys |= {"feed_forward_length": EXPERT_INNER, "expert_count": EXPERTS, "expert_used_count": EXPERTS_USED}
    else:
        inner_used = INNER
        layer |= {"ffn_gate": (WIDTH, INNER), "ffn_up": (WIDTH, INNER), "ffn_down": (INNER, WIDTH)}
    weights_read = WIDTH * (2 * WIDTH + 2 * KV_WIDTH + 3 * inner_used)
    keys["block_count"] = math.ceil(LEAST_BYTES / (weights_read * bytes_per_weight))

    shapes = {"token_embd": (WIDTH, tiny_models.VOCAB), "output_norm": (WIDTH,)}
    shapes |= {f"blk.{index}.{name}": shape for index in range(keys["block_count"]) for name, shape in layer.items()}
    shapes = {f"{name}.weight": shape for name, shape in shapes.items()}
    tiny_models.write(path, "llama", keys, shapes, add_own=add_matrix)


def layers_in_q4_k_m(work):
    """The quantizer makes these, as it mixes Q4_K and Q6_K."""
    path = work / "layers-q4_k_m.gguf"
    if not path.exists():
        write_layers(work / "f16.gguf", weight_types.matrix_writer("f16"), weight_types.bytes_per_weight("q4_K"))
        quantize(work / "f16.gguf", path, "Q4_K_M")
    return path


def speed(contexts, cached, rows, turns):
    batch = Batch.of([3 + row % 200 for row in range(rows)], all_outputs=True)

    def seconds(exact):
        started = time.perf_counter()
        contexts[exact].decode(batch)
        elapsed = time.perf_counter() - started
        contexts[exact].memory.truncate(0, cached)
        return elapsed

    ratios = []
    for turn in range(turns):
        times = {exact: seconds(exact) for exact in ([True, False] if turn % 2 else [False, True])}
        ratios.append(times[False] / times[True])
    return statistics.median(ratios)


def speeds(path, arguments, cached=600, **options):
    """The speed for one row, the least of those for 2 to 8, and that for 256."""
    options |= {"n_ctx": cached + 256, "n_batch": cached, "n_threads": arguments.threads}
    with Model(path) as model:
        contexts = {exact: Context(model, exact=exact, **options) for exact in (False, True)}
        contexts[True].decode([3 + index % 200 for index in range(cached)])
        contexts[False].memory.load(contexts[True].memory.save())
        one, *few, many = (speed(contexts, cached, rows, turns * arguments.rounds) for rows, turns in TURNS.items())
    return [f"{figure:.2f}" for figure in (one, min(few), many)]


def perplexity(context):
    """Over the second halves of eight pieces of 512 tokens of the manual."""
    tokens, losses = context.model.vocab.tokenize(TEXT), []
    for start in range(0, 8 * 512, 512):
        context.memory.clear()
        context.decode(tokens[start : start + 256])
        context.decode(Batch.of(tokens[start + 256 : start + 512], all_outputs=True))
        for logits, token in zip(context.logits(), tokens[start + 257 :], strict=False):
            losses.append(np.log(np.exp(logits - logits.max()).sum()) + logits.max() - logits[token])
    return np.exp(np.mean(losses))


def show(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def show_titles(first, *last):
    print()
    show(first, "1 row", "2 to 8 rows", "256 rows", *last)
    print("|---" * (4 + len(last)) + "|")


def time_types(arguments, work, names, experts=False):
    show_titles("Experts" if experts else "Weights")
    for name in names:
        path = work / "one-type.gguf"
        write_layers(path, weight_types.matrix_writer(name), weight_types.bytes_per_weight(name), experts)
        show(name.upper(), *speeds(path, arguments))


def time_caches(arguments, work):
    show_titles("Cache")
    for flash, kind in CACHES:
        for cached in (600, 8000):
            figures = speeds(layers_in_q4_k_m(work), arguments, cached, flash_attention=flash, cache_type=kind)
            show(f"{cached:,} tokens in {kind.upper()}{'' if flash else ', flash attention off'}", *figures)


def time_trained(arguments, work):
    show_titles(arguments.model.stem, "Memory", "Perplexity")
    for kind in ("F16", "Q8_0", "Q4_0", "Q4_K_M"):
        path = arguments.model
        if kind != "F16":
            path = work / "trained.gguf"
            quantize(arguments.model, path, kind)
        peaks = [
            int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, path, on])) for on in ("True", "False")
        ]
        with Model(path) as model:
            options = {"n_ctx": 512, "n_threads": arguments.threads}
            ours, stock = (perplexity(Context(model, exact=exact, **options)) for exact in (True, False))
        show(kind, *speeds(path, arguments), f"{peaks[0] / peaks[1] - 1:+.1%}", f"{ours / stock - 1:+.2%}")


def main():
    tables = ["types", "experts", "caches", "trained"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a trained model in F16")
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--types", nargs="+", choices=weight_types.NAMES, help="for the first two tables")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        if "types" in arguments.tables:
            time_types(arguments, work, arguments.types or weight_types.NAMES)
        if "experts" in arguments.tables:
            time_types(arguments, work, arguments.types or ["f16", "q8_0", "q4_K", "mxfp4", "iq3_s"], experts=True)
        if "caches" in arguments.tables:
            time_caches(arguments, work)
        if "trained" in arguments.tables:
            time_trained(arguments, work)


if __name__ == "__main__":
    main()
