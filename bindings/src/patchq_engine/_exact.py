"""Switch a native context's exact mode."""

from typing import Any, cast

from patchq_engine.errors import InputError
from patchq_engine.raw import ffi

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
