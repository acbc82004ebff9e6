"""Where the engine calls back: its log goes to the logger `patchq_engine`, and Ctrl-C gets through a long call."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Generator
from typing import Any

from patchq_engine._llama import ffi, lib
from patchq_engine._scoped import scoped

logger = logging.getLogger("patchq_engine")

_LEVELS = {
    lib.GGML_LOG_LEVEL_DEBUG: logging.DEBUG,
    lib.GGML_LOG_LEVEL_WARN: logging.WARNING,
    lib.GGML_LOG_LEVEL_ERROR: logging.ERROR,
}


class _ThreadState(threading.local):
    unfinished = b""  # the engine writes some lines in pieces
    level = logging.INFO
    errors: list[str] | None = None
    quiet = False
    raised: BaseException | None = None


_state = _ThreadState()
_callers: set[int] = set()  # the threads that are in an `engine_call`
_only_caller: int | None = None
os.register_at_fork(after_in_child=_callers.clear)


def _on_log(level: int, text: Any, _: Any) -> None:
    if level != lib.GGML_LOG_LEVEL_CONT:
        _state.level = _LEVELS.get(level, logging.INFO)
    *lines, _state.unfinished = (_state.unfinished + ffi.string(text)).split(b"\n")
    for line in (line.decode(errors="replace") for line in lines if line.strip()):
        if _state.level == logging.ERROR and _state.errors is not None:
            _state.errors.append(line)
        logger.log(logging.DEBUG if _state.quiet else _state.level, "%s", line)


def keep_exception(_type: object, error: BaseException, _traceback: object) -> None:
    """Keep a callback's exception, such as Ctrl-C, for later: it cannot cross the engine's frames."""
    _state.raised = error


def _run_signal_handlers(_: Any) -> bool:
    """Let Python run its signal handlers. If one raises, cffi returns true, which aborts the decode."""
    return _state.raised is not None


def make_interruptible(context: Any) -> None:
    lib.llama_set_abort_callback(context, ffi.addressof(lib, "patchq_poll"), lib.patchq_run_signal_handlers)


def install() -> None:
    ffi.def_extern("patchq_run_signal_handlers", error=True, onerror=keep_exception)(_run_signal_handlers)
    logger.addHandler(logging.NullHandler())
    ffi.def_extern("patchq_log", onerror=keep_exception)(_on_log)
    lib.llama_log_set(lib.patchq_log, ffi.NULL)
    atexit.register(lib.llama_log_set, ffi.addressof(lib, "patchq_discard_log"), ffi.NULL)


@scoped
def engine_call(*, quiet: bool = False) -> Generator[list[str], None, None]:
    """Collect the errors that the engine logs meanwhile. The outermost call raises what a callback could not."""
    outer = _state.errors, _state.quiet
    errors: list[str] = []
    thread = threading.get_ident()
    is_outermost = _state.errors is None
    try:
        _callers.add(thread)
        if is_outermost and _only_caller not in (None, thread):
            raise SystemExit  # which ends a thread in silence
        _state.errors = errors
        _state.quiet = quiet
        yield errors
    finally:
        _state.errors, _state.quiet = outer
        if is_outermost:
            _callers.discard(thread)
        if _state.raised and _state.errors is None:
            raised, _state.raised = _state.raised, None
            raise raised


@scoped
def only_this_thread(*, patience: float) -> Generator[None, None, None]:
    """Wait up to `patience` seconds for other threads to leave the engine, and end each that calls it meanwhile.

    This is for Python's exit, where only daemon threads are left.
    """
    global _only_caller
    try:
        _only_caller = threading.get_ident()
        deadline = time.monotonic() + patience
        while _callers - {_only_caller} and time.monotonic() < deadline:
            time.sleep(0.01)
        yield
    finally:
        _only_caller = None


def because(errors: list[str]) -> str:
    return "".join(f"\n  {line}" for line in errors[:6])
