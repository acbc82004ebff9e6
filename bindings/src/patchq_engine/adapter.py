"""LoRA adapters."""

import os
from pathlib import Path

from patchq_engine._log import because, engine_call
from patchq_engine.errors import InputError, ModelError
from patchq_engine.model import Model, require_gguf
from patchq_engine.raw import lib


class Adapter:
    """A LoRA adapter in GGUF, for `Context(model, adapters={adapter: scale})`. It is freed with its model."""

    def __init__(self, model: Model, path: str | os.PathLike[str]) -> None:
        self.model = model
        self.path = Path(path)
        require_gguf(self.path)
        with model._handle.use() as pointer, engine_call() as errors:
            self._pointer = lib.patchq_load_adapter(pointer, os.fsencode(self.path))
            if not self._pointer:
                raise ModelError(f"cannot load {self.path} as an adapter of {model.path}:{because(errors)}")
            if lib.llama_adapter_get_alora_n_invocation_tokens(self._pointer):
                lib.llama_adapter_lora_free(self._pointer)
                raise InputError(
                    f"{self.path} is an activated LoRA, which applies only from its invocation tokens on. "
                    "A context would apply it to every token; llama-server can use it"
                )
