"""LoRA adapters."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from patchq_engine._exact import weights_kept
from patchq_engine._log import because, engine_call, keep_exception
from patchq_engine._params import Params, new_context
from patchq_engine._submit import submit
from patchq_engine.batch import Row
from patchq_engine.errors import EngineError, InputError, ModelError
from patchq_engine.model import Model, require_gguf
from patchq_engine.raw import ffi, lib


class Adapter:
    """A LoRA adapter in GGUF, for `Context(model, adapters={adapter: scale})`. It is freed with its model.

    Loading one evaluates a few tokens, to see that the engine applies all of it. If not, that is an `InputError`.
    """

    def __init__(self, model: Model, path: str | os.PathLike[str]) -> None:
        self.model = model
        self.path = Path(path)
        require_gguf(self.path)
        with model._handle.use() as pointer, engine_call() as errors:
            self._pointer = lib.patchq_load_adapter(pointer, os.fsencode(self.path))
            if not self._pointer:
                raise ModelError(f"cannot load {self.path} as an adapter of {model.path}:{because(errors)}")
            try:
                self._require_plain()
                self._require_applied(pointer)
            except InputError:
                lib.llama_adapter_lora_free(self._pointer)
                raise

    def _require_plain(self) -> None:
        if lib.llama_adapter_get_alora_n_invocation_tokens(self._pointer):
            raise InputError(
                f"{self.path} is an activated LoRA, which applies only from its invocation tokens on. "
                "A context would apply it to every token; llama-server can use it"
            )

    def _require_applied(self, model_pointer: Any) -> None:
        """Check that the model's graphs read each of the adapter's tensors as often as the weight that it changes.

        The engine loads a LoRA of any weight, but adds it only where the architecture's own code asks for that.
        """
        weights = {name: name.removesuffix(".lora_a").removesuffix(".lora_b") for name in _tensor_names(self.path)}
        reads: Counter[str] = Counter()
        for params, batches in _trials(self.model):
            try:
                reads += _count_reads(self.model, model_pointer, params, batches, [self._pointer])
            except EngineError as error:
                try:
                    _count_reads(self.model, model_pointer, params, batches, [])
                except EngineError:
                    continue  # the model has no such graph
                cause = f": {error}"
                if "token_embd.weight" in weights.values():
                    cause = ". It cannot apply a LoRA of token_embd.weight where the output head is tied to that"
                raise InputError(f"the engine cannot compute {self.model.path} with {self.path}{cause}") from error
            if all(reads[name] for name in weights):
                break
        # A tensor that is no half of a LoRA, such as a norm, is never loaded.
        ignored = {weight for name, weight in weights.items() if name == weight or reads[name] < max(reads[weight], 1)}
        if ignored:
            names = ", ".join(sorted(ignored)[:8])
            if len(ignored) > 8:
                names += f" and {len(ignored) - 8} more"
            raise InputError(
                f"in a {self.model.architecture} model the engine would ignore what {self.path} has for {names}; "
                "merge the adapter into the weights before converting the model"
            )


# The rows of each batch, and whether it goes to the encoder.
_Batches = list[tuple[list[Row], bool]]


def _trials(model: Model) -> list[tuple[Params, _Batches]]:
    """Return work that takes a model through its graphs: for tokens, for pooling and for embeddings as input."""
    token = Row(model.n_vocab // 2, output=True)
    vector = _vector(model.n_embd_inp)
    encoded = token
    n_target_layers = lib.llama_model_target_layer_ids_n(model.raw)
    if n_target_layers:  # a drafter, which encodes the inputs of its target's layers
        width = int(model.metadata.get(f"{model.architecture}.target_hidden_size", model.n_embd))
        encoded = _vector(n_target_layers * width)
    if model.architecture == "eagle3":
        token = Row(token.token, output=True, embedding=np.ones(model.n_embd, np.float32))
    first = []
    if model.has_encoder:
        first = [([encoded] * 2, True)]
    return [
        (Params(), [*first, ([token] * 2, False), ([token], False)]),
        (Params(embeddings=True, pooling=None), [([token] * 2, False)]),
        (Params(), [([vector] * 2, False)]),
    ]


def _vector(width: int) -> Row:
    return Row(output=True, embedding=np.ones(width, np.float32))


def _count_reads(model: Model, pointer: Any, params: Params, batches: _Batches, adapters: list[Any]) -> Counter[str]:
    """Evaluate the batches in a scratch context, and count by name how often each tensor is an input of a node."""
    reads: Counter[str] = Counter()

    def count(node: Any, _ask: bool, _data: Any) -> bool:
        for source in filter(None, node.src):
            name = ffi.string(source.name).decode(errors="replace")
            reads[name.split("#")[1] if "#" in name else name] += 1  # a copy on another device is DEVICE#name#0
        return False

    on_node = ffi.callback("ggml_backend_sched_eval_callback", count, onerror=keep_exception)
    with (
        weights_kept(pointer, model.devices),
        ffi.gc(new_context(pointer, params, quiet=True, on_node=on_node), lib.llama_free) as context,
    ):
        lib.llama_set_adapters_lora(context, adapters, len(adapters), [1.0] * len(adapters))
        for rows, encode in batches:
            submit(context, model, rows, encode=encode, catch_assertions=True)
    return reads


def _tensor_names(path: Path) -> list[str]:
    file = lib.gguf_init_from_file(os.fsencode(path), [True, ffi.NULL])
    if not file:
        raise ModelError(f"cannot read {path}")
    with ffi.gc(file, lib.gguf_free):
        names = (lib.gguf_get_tensor_name(file, index) for index in range(lib.gguf_get_n_tensors(file)))
        return [ffi.string(name).decode(errors="replace") for name in names]
