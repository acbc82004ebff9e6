"""Find out whether a model's graph has an output, which llama.h has no call for.

Asked for a layer input that its graph lacks, the engine aborts; asked for such nextn embeddings, it returns memory that
it never wrote. So each output is tried once for each model, with one token in a context that is then thrown away.
"""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from patchq_engine._exact import weights_kept
from patchq_engine._params import Params, Pooling, new_context
from patchq_engine._submit import submit
from patchq_engine.batch import Row
from patchq_engine.errors import DecodeError, InputError
from patchq_engine.model import Model
from patchq_engine.raw import ffi, lib

_known: weakref.WeakKeyDictionary[Model, dict[str, bool]] = weakref.WeakKeyDictionary()


def require_layer_input(model: Model, layer: int) -> None:
    _require(
        model,
        f"the input of layer {layer}",
        lambda context: lib.llama_set_embeddings_layer_inp(context, layer, True),
        lambda context: lib.llama_get_embeddings_layer_inp(context, layer),
    )


def require_nextn(model: Model) -> None:
    _require(
        model,
        "nextn embeddings",
        lambda context: lib.llama_set_embeddings_nextn(context, True, True),
        lib.llama_get_embeddings_nextn,
    )


def require_embeddings(model: Model, pooling: Pooling | None = "none") -> None:
    def read(context: Any) -> Any:
        return lib.llama_get_embeddings_seq(context, 0) or lib.llama_get_embeddings(context)

    what = "embeddings" if pooling == "none" else "pooled embeddings"
    _require(model, what, lambda context: lib.llama_set_embeddings(context, True), read, pooling)


def _require(
    model: Model, what: str, enable: Callable[[Any], None], read: Callable[[Any], Any], pooling: Pooling | None = "none"
) -> None:
    with model._handle.use() as pointer:
        known = _known.setdefault(model, {})
        if what not in known:
            with (
                weights_kept(pointer, model.devices),
                ffi.gc(new_context(pointer, Params(pooling=pooling), quiet=True), lib.llama_free) as context,
            ):
                enable(context)
                known[what] = _writes(context, model, read)
    if not known[what]:
        raise InputError(f"the engine cannot give {what} of this {model.architecture} model")


def _writes(context: Any, model: Model, read: Callable[[Any], Any]) -> bool:
    embedding = None
    if model.architecture == "eagle3":
        embedding = np.ones(model.n_embd, np.float32)
    row = Row(model.n_vocab // 2, output=True, embedding=embedding)
    try:
        submit(context, model, [row], encode=False, catch_assertions=True)
    except DecodeError:
        return False
    # A new output buffer is all zeros.
    values = read(context)
    return bool(values and any(ffi.unpack(values, min(model.n_embd, model.n_embd_out))))
