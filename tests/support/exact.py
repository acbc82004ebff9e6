"""Decode the same tokens in different ways, and compare the bits."""

import random

import gguf
import numpy as np
import pytest

from patchq_engine import Batch, Context
from support import tiny_models
from support.device import IS_GPU_WHEEL

needs_cpu = pytest.mark.skipif(IS_GPU_WHEEL, reason="only the CPU backend can be exact")

# One row, each remainder of the kernels' tiles, and a batch of more than one block.
SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 16, 21, 70]

# Flash attention, and the cache's type. Without flash attention the engine takes no quantized values.
CACHES = [(True, kind) for kind in ("f16", "f32", "bf16", "q8_0", "q4_0")]
CACHES += [(False, kind) for kind in ("f16", "f32", "bf16")]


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


def assert_same_in_batches_and_on_threads(model, **options):
    tokens = random_tokens(sum(SIZES))
    expected = serial_logits(model, tokens)
    for n_threads, sizes in [(1, SIZES), (3, [len(tokens)])]:
        context = exact_context(model, n_threads=n_threads, **options)
        assert_same_bits(logits_in_batches(context, tokens, sizes), expected)


def assert_same_among_others(context, length, sizes, **attention):
    """Three sequences of this length take turns at random, in batches of these sizes."""
    shuffler = random.Random(1)
    texts, found = [random_tokens(length, seed) for seed in range(3)], [[], [], []]
    order = shuffler.sample([0, 1, 2], counts=[length] * 3, k=3 * length)
    while order:
        seqs = [order.pop() for _ in range(min(shuffler.choice(sizes), len(order)))]
        batch = Batch()
        for row, seq in enumerate(seqs):
            batch.add(texts[seq][len(found[seq]) + seqs[:row].count(seq)], seq, output=True)
        context.decode(batch)
        for seq, logits in zip(seqs, context.logits(), strict=True):
            found[seq].append(logits)
    for text, rows in zip(texts, found, strict=True):
        assert_same_bits(np.array(rows), serial_logits(context.model, text, **attention))


def assert_same_beside_nan(path, load, tokens, **attention):
    """Writes a model to `path` in which token 200 is NaN, and gives that token to another sequence."""
    reader = gguf.GGUFReader(tiny_models.write_llama(path), "r+")
    next(tensor for tensor in reader.tensors if tensor.name == "token_embd.weight").data[200] = np.nan
    reader.data.flush()
    batch = Batch.of([200, 5, 6], seq=1, all_outputs=True)
    for token in tokens:
        batch.add(token, 0, output=True)
    with load(path) as model:
        context = exact_context(model, n_seq_max=2, kv_unified=True, **attention)
        context.decode(batch)
        assert np.isnan(context.logits()[:3]).all()
        assert_same_bits(context.logits()[3:], serial_logits(model, tokens, **attention))


def assert_same_with_cells_out_of_order(model, tokens, sizes, first, kept, **attention):
    """The `first` tokens fill the cache to its end, so the rest go into the cells that another sequence left.

    The sequence is then cut to `kept` tokens, and goes on from a copy and from a saved state.
    """
    options = {"n_ctx": 512, "n_seq_max": 2, "kv_unified": True, **attention}
    context = exact_context(model, **options)
    context.decode(Batch.of(random_tokens(512 - first, 1), seq=1))
    start = logits_in_batches(context, tokens[:first], [first])
    assert context.memory.truncate(1, 3)
    rest = logits_in_batches(context, tokens[first:], sizes)
    expected = serial_logits(model, tokens, **attention)
    assert_same_bits(np.concatenate([start, rest]), expected)

    context.memory.truncate(0, kept)
    saved = context.memory.save(0)
    context.memory.copy(0, 1)
    assert_same_bits(logits_in_batches(context, tokens[kept:], [9], seq=1), expected[kept:])
    other = exact_context(model, **options)
    other.memory.load(saved, 0)
    assert_same_bits(logits_in_batches(other, tokens[kept:], [50]), expected[kept:])


def assert_same_embeddings_in_one_batch(model, lengths, **options):
    """Texts of these lengths are encoded together, and each alone."""
    texts = [random_tokens(length, seed=length) for length in lengths]
    context = exact_context(model, n_seq_max=len(texts), embeddings=True, **options)

    def embed(seqs):
        batch = Batch()
        for seq in seqs:
            for position, token in enumerate(texts[seq]):
                batch.add(token, seq, pos=position)
        context.encode(batch)
        return [context.pooled_embedding(seq) for seq in seqs]

    everyone = range(len(texts))
    assert_same_bits(np.array(embed(everyone)), np.concatenate([embed([seq]) for seq in everyone]))
