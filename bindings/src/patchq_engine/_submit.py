"""Check a batch against everything that the engine would assert, and hand it over."""

from typing import Any

import numpy as np

from patchq_engine._ledger import Ledger
from patchq_engine._log import because, engine_call
from patchq_engine.batch import Row
from patchq_engine.errors import INT32_MAX, AbortedError, ContextFullError, DecodeError, InputError, in_range
from patchq_engine.model import Model
from patchq_engine.raw import ffi, lib


def submit(
    context: Any,
    model: Model,
    rows: list[Row],
    *,
    encode: bool,
    ledger: Ledger | None = None,
    catch_assertions: bool = False,
) -> None:
    _check_shape(context, model, rows, encode)
    with ffi.gc(lib.llama_batch_ext_init(context), lib.llama_batch_ext_free) as batch:
        placed = _fill(batch, context, model, rows)
        if ledger and not encode:
            ledger.expect(placed)
        kind = lib.LLAMA_PROCESS_TYPE_ENCODE if encode else lib.LLAMA_PROCESS_TYPE_DECODE
        with engine_call(quiet=catch_assertions) as errors:
            status = lib.patchq_process(context, kind, batch, catch_assertions)
    if status == 1:
        raise ContextFullError(f"the context's memory has no room for these {len(rows)} rows", status)
    if status == 2:
        raise AbortedError("the decode was aborted", status)
    if status == -1:
        raise InputError(f"the engine refused the batch:{because(errors)}")
    if status:
        raise DecodeError(f"the engine failed with status {status}:{because(errors)}", status)


def _check_shape(context: Any, model: Model, rows: list[Row], encode: bool) -> None:
    in_range("the number of rows (see n_batch)", len(rows), 1, lib.llama_n_batch(context))
    if not lib.llama_get_causal_attn(context):
        in_range("the number of rows (see n_ubatch)", len(rows), 1, lib.llama_n_ubatch(context))
    if encode and not model.has_encoder and lib.llama_get_memory(context):
        raise InputError(f"this {model.architecture} model has no encoder; use decode")

    kinds = {(row.token is not None, row.embedding is not None) for row in rows}
    if model.architecture == "dflash" and encode and kinds != {(False, True)}:
        raise InputError("a dflash model encodes embeddings, not tokens")
    if model.architecture != "eagle3":
        if (True, True) in kinds or (False, False) in kinds:
            raise InputError(f"each row for this {model.architecture} model is either a token or an embedding")
    elif kinds != {(not encode, True)}:
        raise InputError("an eagle3 model encodes embeddings, and decodes tokens that each have an embedding")


def _fill(batch: Any, context: Any, model: Model, rows: list[Row]) -> list[tuple[int, int, int | None]]:
    """Add the rows to the batch, and return the sequence, position and token of each."""
    placed: list[tuple[int, int, int | None]] = []
    memory = lib.llama_get_memory(context)
    last_seq = lib.llama_n_seq_max(context) - 1
    last_pos = min(max(lib.llama_n_ctx_seq(context), model.n_ctx_train), INT32_MAX // 2) - 1
    following: dict[int, int] = {}
    for index, row in enumerate(rows):
        seq = in_range(f"the sequence of row {index}", row.seq, 0, last_seq)
        if seq not in following:
            following[seq] = lib.llama_memory_seq_pos_max(memory, seq) + 1
        # A sequence may run on for as long as there is room, but cannot jump out of the context.
        pos = following[seq]
        if row.pos is not None and row.pos != pos:
            pos = in_range(f"the position of row {index}", row.pos, 0, last_pos)
        if model.max_positions is not None and pos >= model.max_positions:
            raise InputError(
                f"row {index} is at position {pos}, and this {model.architecture} model takes at most "
                f"{model.max_positions} tokens in a sequence"
            )
        following[seq] = pos + 1

        token = None
        if row.token is None:
            lib.llama_batch_ext_add(batch, seq)
        else:
            token = in_range(f"the token of row {index}", row.token, 0, model.n_vocab - 1)
            lib.llama_batch_ext_add_token(batch, seq, token)
        if row.embedding is not None:
            _set_embedding(batch, index, row)
        lib.llama_batch_ext_set_pos(batch, index, [pos, pos, pos, 0])  # M-RoPE reads all four for an embedding
        lib.llama_batch_ext_set_output_logits(batch, index, bool(row.output))
        placed.append((seq, pos, token if row.embedding is None else None))
    return placed


def _set_embedding(batch: Any, index: int, row: Row) -> None:
    values = np.ascontiguousarray(row.embedding, np.float32)
    if values.ndim != 1 or not np.isfinite(values).all():
        raise InputError(f"the embedding of row {index} must be one row of finite numbers")
    with engine_call() as errors:
        if not lib.llama_batch_ext_set_embd_token(batch, index, [ffi.from_buffer("float[]", values), 1, values.size]):
            raise InputError(f"the embedding of row {index} has the wrong length, {values.size}:{because(errors)}")
