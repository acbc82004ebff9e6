"""Switch a native context's exact mode."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from patchq_engine._params import Params, new_context
from patchq_engine.errors import InputError
from patchq_engine.raw import ffi
from patchq_engine.raw import lib as llama

try:
    from patchq_engine._llama_exact import lib
except ModuleNotFoundError:  # built without the patches for it
    lib = cast(Any, None)


def is_exact(context: Any) -> bool:
    return lib is not None and bool(lib.llama_get_exact(context))


def set_exact(context: Any, exact: bool) -> None:
    """Raise an `InputError` with the engine's reason if the context is to be exact and cannot be."""
    if lib is None:
        if exact:
            raise InputError("exact mode is not possible: this engine was built without its patches")
    elif not lib.llama_set_exact(context, exact):
        reason = ffi.string(lib.llama_exact_obstacle(context)).decode()
        raise InputError(f"exact mode is not possible: {reason}")


@contextmanager
def weights_kept(model: Any, devices: list[str]) -> Iterator[None]:
    """Let a scratch context decode without ruling out exact mode for the model.

    On a GPU, SYCL's default kernels reorder the weights, unless an exact context exists at the time.
    """
    if lib is None or not any(device.startswith("SYCL") for device in devices):
        yield
        return
    with ffi.gc(new_context(model, Params(), quiet=True), llama.llama_free) as idle:
        lib.llama_set_exact(idle, True)  # if it cannot be, there is nothing to keep
        yield
