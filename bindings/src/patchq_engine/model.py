"""A model's weights and what its file says of it."""

import os
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

from patchq_engine._handle import Handle, Native
from patchq_engine._log import because, engine_call
from patchq_engine.devices import choose
from patchq_engine.errors import INT32_MAX, ModelError, in_range
from patchq_engine.raw import ffi, lib
from patchq_engine.vocab import Vocab


def require_gguf(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise ModelError(f"{path} is not a GGUF file")


class Model(Native):
    """A GGUF model. Threads may share it, each with a context of its own. Closing it closes its contexts.

    Args:
        device: A name from `build_info().devices`. By default the layers are spread over the GPUs; a GPU wheel that
            finds none raises `DeviceError`, unless `device` is "CPU".
        n_gpu_layers: How many layers go to the GPUs, counted from the last and with the output as one. The rest stay
            on the CPU. The default is all.
        mmap: Whether the weights are mapped from the file, or read. None lets the engine choose.

    Attributes:
        max_positions: The longest sequence of a model whose positions are learned; None for any other.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        device: str | None = None,
        n_gpu_layers: int | None = None,
        mmap: bool | None = None,
    ) -> None:
        self.path = Path(path)
        require_gguf(self.path)
        gpus = choose(device)
        self.devices = [gpu.name for gpu in gpus] or ["CPU"]
        params = lib.llama_model_default_params()
        if n_gpu_layers is not None:
            params.n_gpu_layers = in_range("n_gpu_layers", n_gpu_layers, 0, INT32_MAX)
        if mmap is not None:
            params.load_mode = lib.LLAMA_LOAD_MODE_MMAP if mmap else lib.LLAMA_LOAD_MODE_NONE
        pointers = [lib.ggml_backend_dev_by_name(gpu.name.encode()) for gpu in gpus]
        params.devices = self._device_list = ffi.new("ggml_backend_dev_t[]", [*pointers, ffi.NULL])
        with engine_call() as errors:
            pointer = lib.patchq_load_model(os.fsencode(self.path), params)
            if not pointer:
                raise ModelError(f"cannot load {self.path}; it may be truncated or damaged:{because(errors)}")
            self._handle = Handle("model", pointer, lib.llama_model_free, shared=True)

        self.architecture = _text(partial(lib.llama_model_meta_val_str, pointer, b"general.architecture"))
        self.vocab = Vocab(self._handle)
        self.n_vocab = len(self.vocab)
        self.n_ctx_train: int = lib.llama_model_n_ctx_train(pointer)
        self.n_embd: int = lib.llama_model_n_embd(pointer)
        self.n_embd_inp: int = lib.llama_model_n_embd_inp(pointer)
        self.n_embd_out: int = lib.llama_model_n_embd_out(pointer)
        self.n_layer: int = lib.llama_model_n_layer(pointer)
        if gpus and n_gpu_layers is not None and n_gpu_layers <= self.n_layer:
            self.devices.append("CPU")
        self.max_positions: int | None = lib.patchq_learned_positions(pointer) or None
        self.has_encoder: bool = lib.llama_model_has_encoder(pointer)
        self.is_recurrent: bool = lib.llama_model_is_recurrent(pointer) or lib.llama_model_is_hybrid(pointer)
        template = lib.llama_model_chat_template(pointer, ffi.NULL)
        self.chat_template: str | None = ffi.string(template).decode(errors="replace") if template else None

    @cached_property
    def metadata(self) -> Mapping[str, str]:
        """The file's keys with their values as text, such as `general.name`. The engine does not keep arrays."""
        with self._handle.use() as pointer:
            indices = range(lib.llama_model_meta_count(pointer))
            keys = [_text(partial(lib.llama_model_meta_key_by_index, pointer, index)) for index in indices]
            values = [_text(partial(lib.llama_model_meta_val_str_by_index, pointer, index)) for index in indices]
        return MappingProxyType(dict(sorted(zip(keys, values, strict=True))))


def _text(fill: Callable[[Any, int], int]) -> str:
    """Return the text of a call that works as `snprintf` does."""
    buffer = ffi.new("char[]", max(fill(ffi.NULL, 0), 0) + 1)
    fill(buffer, len(buffer))
    return str(ffi.string(buffer).decode(errors="replace"))
