"""Decode the same tokens in different ways, and compare the bits."""

import numpy as np
import pytest

from patchq_engine import Batch, Context
from support.device import IS_GPU_WHEEL

needs_cpu = pytest.mark.skipif(IS_GPU_WHEEL, reason="only the CPU backend can be exact")

# One row, each remainder of the kernels' tiles, and a batch of more than one block.
SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 16, 21, 70]


def random_tokens(count, seed=0):
    return np.random.default_rng(seed).integers(3, 128, count).tolist()


def exact_context(model, **options):
    return Context(model, **{"n_ctx": 1024, "n_threads": 1, "exact": True} | options)


def logits_in_batches(context, tokens, sizes, seq=0):
    """The logits of every token, from batches of these sizes. The last size is repeated."""
    rows, sizes = [], list(sizes)
    while len(rows) < len(tokens):
        size = sizes.pop(0) if len(sizes) > 1 else sizes[0]
        context.decode(Batch.of(tokens[len(rows) : len(rows) + size], seq=seq, all_outputs=True))
        rows.extend(context.logits())
    return np.array(rows)


def serial_logits(model, tokens, **options):
    """The logits from one token at a time, on one thread, in a fresh context."""
    with exact_context(model, **options) as context:
        return logits_in_batches(context, tokens, [1])


def assert_same_bits(found, expected):
    assert found.shape == expected.shape
    assert np.isfinite(expected).all() and expected.std() > 0.01, "such values would pass for any others"
    other = np.flatnonzero((found.view(np.uint32) != expected.view(np.uint32)).reshape(len(found), -1).any(axis=1))
    assert not len(other), f"{len(other)} rows differ from row {other[0]} on, by {np.abs(found - expected).max():.2g}"
