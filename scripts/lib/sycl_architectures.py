"""Each model must be refused exact mode on SYCL, or have the same bits in any batch and the CPU's values."""

import logging
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from patchq_engine import Context, InputError, Model, OutputError
from support.exact import exact_context, logits_in_batches, random_tokens

TOKENS = random_tokens(10)
TOLERANCE = 2e-3  # of the logits' deviation; the CPU takes GELU from a table of 16-bit floats


def verdict(on_device: Model, on_cpu: Model) -> tuple[str, str]:
    errors = []
    for flash_attention in (True, False):
        options = {"n_ctx": 256, "n_ubatch": 16, "flash_attention": flash_attention, "cache_type": "f32"}
        try:
            whole = logits_in_batches(exact_context(on_device, **options), TOKENS, [10])
        except InputError as error:
            return "refused", str(error)
        except OutputError:
            return "no logits", ""
        if not np.array_equal(whole, logits_in_batches(exact_context(on_device, **options), TOKENS, [1, 1, 3, 5])):
            return "FAILED", f"the bits depend on the batch, with {options}"
        expected = logits_in_batches(Context(on_cpu, n_threads=1, **options), TOKENS, [10])
        errors.append(np.std(whole - expected) / np.std(expected))
    return "exact" if np.max(errors) < TOLERANCE else "FAILED", f"off the CPU by {np.max(errors):.0e}"


def main() -> int:
    logging.disable(logging.WARNING)
    counts: Counter[str] = Counter()
    for path in sorted(Path(sys.argv[1]).glob("*.gguf")):
        with Model(path, device="SYCL0") as on_device, Model(path, device="CPU") as on_cpu:
            word, detail = verdict(on_device, on_cpu)
        counts[word] += 1
        print(f"{path.stem:24}{word:11}{detail}", flush=True)
    print(", ".join(f"{count} {word}" for word, count in counts.most_common()))
    return 1 if counts["FAILED"] or not counts["exact"] else 0


if __name__ == "__main__":
    sys.exit(main())
