"""Ownership of one native object: freed once, never while it is in use, and never before what depends on it."""

import atexit
import os
import threading
import weakref
from collections.abc import Callable, Generator
from typing import Any, Self

from patchq_engine._log import engine_call, only_this_thread
from patchq_engine._recorded import RECORDED
from patchq_engine._scoped import scoped
from patchq_engine.errors import BusyError, ClosedError


class Handle:
    """A native pointer with a lock, as cffi releases the GIL during a call.

    A second thread waits for a `shared` handle, and is refused by any other: two threads on one context would read
    each other's outputs, however well they took turns.
    """

    def __init__(
        self, what: str, pointer: Any, free: Callable[[Any], None], parent: "Handle | None" = None, shared: bool = False
    ) -> None:
        self._what = what
        self._pointer = pointer
        self._shared = shared
        self._lock: Any = threading.RLock() if shared else threading.Lock()
        self._children: weakref.WeakSet[Handle] = weakref.WeakSet()
        # The finalizer holds the parent, so not even the cycle collector frees that first.
        self._finalizer = weakref.finalize(self, lambda _parent: free(pointer), parent)
        self._finalizer.atexit = False  # `close_if_idle` does that, as a daemon thread may still be inside the engine
        siblings = parent._children if parent else _roots
        siblings.add(self)

    @property
    def closed(self) -> bool:
        return not self._finalizer.alive

    def _free_lock(self) -> Any:
        """Return the lock, for a `with` statement. After a call of `acquire`, Ctrl-C could leave it held."""
        if not self._shared and self._lock.locked():
            raise BusyError(f"another thread is using this {self._what}; give each thread its own")
        return self._lock

    @scoped
    def use(self) -> Generator[Any, None, None]:
        with self._free_lock(), engine_call():
            if self.closed:
                raise ClosedError(f"this {self._what} is closed")
            yield self._pointer

    def _free(self) -> None:
        # Calling the finalizer would do nothing once weakref's own exit function has run.
        detached = self._finalizer.detach()
        if detached:
            _, free, arguments, _ = detached
            free(*arguments)

    def family(self) -> "list[Handle]":
        """Return it and all that depends on it."""
        return [self, *(member for child in list(self._children) for member in child.family())]

    def close(self) -> None:
        with self._free_lock(), engine_call():
            for child in list(self._children):
                child.close()
            self._free()

    def close_if_idle(self) -> None:
        """Close it, and never wait. What another thread is using stays open, and so does all that it depends on."""
        if self._lock.acquire(blocking=False):
            try:
                for child in list(self._children):
                    child.close_if_idle()
                if all(child.closed for child in self._children):
                    with engine_call(quiet=True):
                        self._free()
            finally:
                self._lock.release()


_roots: weakref.WeakSet[Handle] = weakref.WeakSet()


@atexit.register
def _close_at_exit() -> None:
    """Close what is still open. ggml's Metal backend aborts the process if any buffer outlives its device.

    SYCL's driver crashes or hangs if the process ends while a thread is in it, so a GPU wheel first waits for those.
    """
    # A thread that is ended drops its objects. These are kept, so that it does not free them while the process ends.
    kept = [root.family() for root in list(_roots)]
    with only_this_thread(patience=60 if RECORDED["gpu_backends"] else 0):
        for handle in list(_roots):
            handle.close_if_idle()
    del kept


os.register_at_fork(after_in_child=_roots.clear)  # a GPU's memory belongs to the parent


class Native:
    """A public object with a handle. It is freed by `close`, at the end of a `with`, or when it is collected."""

    _handle: Handle

    @property
    def raw(self) -> Any:
        """The pointer, for the raw layer. It is valid while this object is open, and its use takes no lock."""
        with self._handle.use() as pointer:
            return pointer

    def close(self) -> None:
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
