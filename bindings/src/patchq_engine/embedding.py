"""Embed many texts with one call."""

from collections.abc import Iterable, Iterator

import numpy as np

from patchq_engine._ledger import shared_length
from patchq_engine._outputs import Floats
from patchq_engine._params import Pooling
from patchq_engine.batch import Batch, Row
from patchq_engine.context import Context
from patchq_engine.errors import InputError, in_range
from patchq_engine.model import Model
from patchq_engine.raw import lib

# The cost of attention grows with the square of a batch, so a batch is larger only if one text needs that.
_BATCH_TOKENS = 512
_BATCH_TEXTS = 32


def embed(
    model: Model,
    texts: Iterable[str],
    *,
    truncate: bool = False,
    max_tokens: int | None = None,
    normalize: bool = True,
    pooling: Pooling | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Return one row of `n_embd_out` values for each text, in their order.

    Args:
        truncate: Cut a text that has more than `max_tokens`, and keep its closing token. Otherwise it is an error.
        max_tokens: The default is the model's training length.
        normalize: Give each row the length 1.
        pooling: How a text's rows become one. None takes the model's own.
    """
    if isinstance(texts, str):
        raise InputError("texts is a list; put a single text in one")
    limit = model.n_ctx_train
    if max_tokens is not None:
        limit = in_range("max_tokens", max_tokens, len(model.vocab.tokenize("")) + 1, limit)
    inputs = [_tokens(model, text, index, limit, truncate) for index, text in enumerate(texts)]
    if not inputs:
        return np.empty((0, model.n_embd_out), np.float32)

    size = max(_BATCH_TOKENS, *map(len, inputs))
    with Context(
        model,
        n_ctx=size,
        n_batch=size,
        n_ubatch=size,
        n_seq_max=min(len(inputs), _BATCH_TEXTS),
        n_threads=n_threads,
        kv_unified=True,
        embeddings=True,
        pooling=pooling,
    ) as context:
        if lib.llama_pooling_type(context.raw) in (lib.LLAMA_POOLING_TYPE_NONE, lib.LLAMA_POOLING_TYPE_RANK):
            raise InputError(f"this {model.architecture} model does not pool; give pooling='mean', 'cls' or 'last'")
        rows = np.array([row for group in _packed(inputs, size) for row in _pooled(context, group)])
    if normalize:
        rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return rows


def _tokens(model: Model, text: str, index: int, limit: int, truncate: bool) -> list[int]:
    tokens = model.vocab.tokenize(text)
    if not tokens:
        raise InputError(f"text {index} has no tokens")
    if len(tokens) <= limit:
        return tokens
    if not truncate:
        raise InputError(f"text {index} has {len(tokens)} tokens, and the most is {limit}; truncate=True cuts it")
    added = model.vocab.tokenize("")
    closing = added[shared_length(added, tokens) :]
    return tokens[: limit - len(closing)] + closing


def _packed(inputs: list[list[int]], size: int) -> Iterator[list[list[int]]]:
    group: list[list[int]] = []
    for tokens in inputs:
        if len(group) == _BATCH_TEXTS or sum(map(len, group)) + len(tokens) > size:
            yield group
            group = []
        group.append(tokens)
    yield group


def _pooled(context: Context, group: list[list[int]]) -> list[Floats]:
    batch = Batch([Row(token, seq, output=True) for seq, tokens in enumerate(group) for token in tokens])
    context.memory.truncate(None)
    if context.model.has_encoder:
        context.encode(batch)
    else:
        context.decode(batch)
    return [context.pooled_embedding(seq) for seq in range(len(group))]
