"""A model's weights and what its file says of it."""

import os
from pathlib import Path

from patchq_engine._handle import Handle, Native
from patchq_engine._log import because, engine_call
from patchq_engine.devices import choose
from patchq_engine.errors import ModelError
from patchq_engine.raw import ffi, lib
from patchq_engine.vocab import Vocab


class Model(Native):
    """A GGUF model. Threads may share it, each with a context of its own. Closing it closes its contexts.

    `device` is a name from `build_info().devices`, and takes all the layers. By default they are spread over the GPUs;
    a GPU wheel that finds none raises `DeviceError`, unless `device` is "CPU".
    """

    def __init__(self, path: str | os.PathLike[str], *, device: str | None = None) -> None:
        self.path = Path(path)
        with self.path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise ModelError(f"{self.path} is not a GGUF file")
        gpus = choose(device)
        self.devices = [gpu.name for gpu in gpus] or ["CPU"]
        params = lib.llama_model_default_params()
        pointers = [lib.ggml_backend_dev_by_name(gpu.name.encode()) for gpu in gpus]
        params.devices = self._device_list = ffi.new("ggml_backend_dev_t[]", [*pointers, ffi.NULL])
        with engine_call() as errors:
            pointer = lib.patchq_load_model(os.fsencode(self.path), params)
            if not pointer:
                raise ModelError(f"cannot load {self.path}; it may be truncated or damaged:{because(errors)}")
            self._handle = Handle("model", pointer, lib.llama_model_free, shared=True)

        name = ffi.new("char[256]")
        lib.llama_model_meta_val_str(pointer, b"general.architecture", name, len(name))
        self.architecture: str = ffi.string(name).decode(errors="replace")
        self.vocab = Vocab(self._handle)
        self.n_vocab = len(self.vocab)
        self.n_ctx_train: int = lib.llama_model_n_ctx_train(pointer)
        self.n_embd: int = lib.llama_model_n_embd(pointer)
        self.n_embd_inp: int = lib.llama_model_n_embd_inp(pointer)
        self.n_embd_out: int = lib.llama_model_n_embd_out(pointer)
        self.n_layer: int = lib.llama_model_n_layer(pointer)
        self.has_encoder: bool = lib.llama_model_has_encoder(pointer)
        self.is_recurrent: bool = lib.llama_model_is_recurrent(pointer) or lib.llama_model_is_hybrid(pointer)
        template = lib.llama_model_chat_template(pointer, ffi.NULL)
        self.chat_template: str | None = ffi.string(template).decode(errors="replace") if template else None
