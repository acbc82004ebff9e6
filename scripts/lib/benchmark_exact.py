"""Exact mode against `exact=False`, as ratios within one run. scripts/benchmarks/exact prepares what this needs.

The two modes take turns, and a speed is the median of the ratios of neighbouring turns.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from quantize import quantize

from patchq_engine import Batch, Context, Model
from support import tiny_models

CACHED = 600
TURNS = {1: 20, 8: 6, 256: 1}  # in a round, by the rows in a batch
TEXT = "".join(path.read_text() for path in sorted(Path(__file__).parents[2].glob("docs/**/*.md")))

PEAK_MEMORY = """
import sys, pathlib, patchq_engine
context = patchq_engine.Context(patchq_engine.Model(sys.argv[1]), n_ctx=1024, exact=sys.argv[2] == "True")
context.decode([5] * 856)
context.decode([5])
print(pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


def write_layers(path):
    """Four random layers of the size of Llama 3.2 1B's, which is more than a CPU's cache holds."""
    width, inner, kv_width, random = 2048, 8192, 512, np.random.default_rng(0)
    layer = {"attn_norm": (width,), "attn_q": (width, width), "attn_k": (width, kv_width), "attn_v": (width, kv_width)}
    layer |= {"attn_output": (width, width), "ffn_norm": (width,)}
    layer |= {"ffn_gate": (width, inner), "ffn_up": (width, inner), "ffn_down": (inner, width)}
    shapes = {"token_embd": (width, tiny_models.VOCAB), "output_norm": (width,)}
    shapes |= {f"blk.{index}.{name}": shape for index in range(4) for name, shape in layer.items()}
    keys = {"block_count": 4, "context_length": 2048, "embedding_length": width, "feed_forward_length": inner}
    keys |= {"attention.head_count": 32, "attention.head_count_kv": 8}

    def add_matrix(writer, name, shape):
        if len(shape) == 2:
            writer.add_tensor(name, (0.02 * random.standard_normal(shape[::-1], np.float32)).astype(np.float16))
        return len(shape) == 2

    shapes = {f"{name}.weight": shape for name, shape in shapes.items()}
    tiny_models.write(path, "llama", keys, shapes, add_own=add_matrix)


def speed(contexts, rows, turns):
    batch = Batch.of([3 + row % 200 for row in range(rows)], all_outputs=rows <= 8)

    def seconds(exact):
        started = time.perf_counter()
        contexts[exact].decode(batch)
        elapsed = time.perf_counter() - started
        contexts[exact].memory.truncate(0, CACHED)
        return elapsed

    ratios = []
    for turn in range(turns):
        times = {exact: seconds(exact) for exact in ([True, False] if turn % 2 else [False, True])}
        ratios.append(times[False] / times[True])
    return statistics.median(ratios)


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


def measure(path, arguments, is_trained):
    options = {"n_ctx": 1024, "n_threads": arguments.threads, "flash_attention": arguments.flash_attention}
    with Model(path) as model:
        contexts = {exact: Context(model, exact=exact, **options) for exact in (False, True)}
        for context in contexts.values():
            context.decode([3 + index % 200 for index in range(CACHED)])
        figures = [f"{speed(contexts, rows, turns * arguments.rounds):.2f}x" for rows, turns in TURNS.items()]
        if not arguments.speed_only:
            peaks = [subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, path, str(on)]) for on in contexts]
            figures.append(f"{int(peaks[1]) / int(peaks[0]) - 1:+.1%}")
            if is_trained:
                figures.append(f"{perplexity(contexts[True]) / perplexity(contexts[False]) - 1:+.2%}")
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a trained model in F16")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the other models")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--types", nargs="+", default=["F16", "Q8_0", "Q4_0", "Q4_K_M"])
    parser.add_argument("--flash-attention", action=argparse.BooleanOptionalAction)
    parser.add_argument("--speed-only", action="store_true")
    arguments = parser.parse_args()

    arguments.work.mkdir(parents=True, exist_ok=True)
    layers = arguments.work / "layers-f16.gguf"
    if not layers.exists():
        write_layers(layers)
    print(f"{'':24}" + "".join(f"{title:>12}" for title in ("1 row", "8 rows", "256 rows", "memory", "perplexity")))
    for source in (arguments.model, layers):
        for kind in arguments.types:
            path = source if kind == "F16" else arguments.work / source.name.replace("f16", kind.lower())
            if not path.exists():
                quantize(source, path, kind)
            figures = measure(path, arguments, is_trained=source != layers)
            print(f"{path.stem:24}" + "".join(f"{figure:>12}" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
