"""Where the engine calls back: its log goes to the logger `patchq_engine`, and Ctrl-C gets through a long call."""

import atexit
import logging
import threading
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
    try:
        _state.errors = errors
        _state.quiet = quiet
        yield errors
    finally:
        _state.errors, _state.quiet = outer
        if _state.raised and _state.errors is None:
            raised, _state.raised = _state.raised, None
            raise raised


def because(errors: list[str]) -> str:
    return "".join(f"\n  {line}" for line in errors[:6])
