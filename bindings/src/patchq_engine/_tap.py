"""A sampler stage that shows its logits to Python, which is the only way to see those that a verifier samples from."""

from collections.abc import Callable
from typing import Any

import numpy as np

from patchq_engine import _log
from patchq_engine._outputs import Floats
from patchq_engine.model import Model
from patchq_engine.raw import ffi, lib
from patchq_engine.sampler import CANDIDATE
from patchq_engine.stages import Stage


class Tap(Stage):
    """Calls `watch` with the logits, which it may change in place. It must come first, and outlive its samplers."""

    _watches = True

    def __init__(self, watch: Callable[[Floats], None]) -> None:
        def apply(_: Any, candidates: Any) -> None:
            data = ffi.buffer(candidates.data, candidates.size * CANDIDATE.itemsize)
            watch(np.frombuffer(data, CANDIDATE)["logit"])

        name = ffi.new("char[]", b"tap")
        fields = dict(ffi.typeof("struct llama_sampler_i").fields)
        self._callbacks = {
            "name": ffi.callback(fields["name"].type, lambda _: name),
            "apply": ffi.callback(fields["apply"].type, apply, onerror=_log.keep_exception),
        }
        self._interface = ffi.new("struct llama_sampler_i *", self._callbacks)

    def _native(self, model: Model) -> Any:
        return lib.llama_sampler_init(self._interface, ffi.NULL)
