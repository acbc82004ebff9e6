"""Attention over more than 256 cached tokens gives the CPU backend's logits."""

import faulthandler
import sys

import numpy as np

from patchq_engine import Model
from support.engine import new_context
from support.sycl import needs_sycl

pytestmark = needs_sycl

# The cache is read in steps of 256. These reach a kernel for one width, the general one, and the one for wide rows.
LENGTHS = (200, 300, 600, 1100, 1900)


def logits_at_each_length(model):
    tokens, rows = np.random.default_rng(0).integers(3, 259, LENGTHS[-1]).tolist(), []
    with new_context(model, n_ctx=2048, n_seq_max=1) as context:
        for start, end in zip((0, *LENGTHS), LENGTHS, strict=False):
            # A kernel that overwrites its own loop counters never returns, so the process is ended. The first decode
            # also compiles the kernels.
            faulthandler.dump_traceback_later(90 if start else 600, exit=True, file=sys.__stderr__)
            try:
                context.decode(tokens[start:end])
                rows.append(context.logits(-1))
            finally:
                faulthandler.cancel_dump_traceback_later()
    return np.array(rows)


def test_long_rows(llama):
    with Model(llama.path, device="CPU") as on_cpu:
        expected = logits_at_each_length(on_cpu)
    assert np.abs(expected).max() > 1
    np.testing.assert_allclose(logits_at_each_length(llama), expected, rtol=0, atol=0.02, equal_nan=False)
