"""The raw layer's declarations, for `python -m cffi.gen_src --ffi-var MODULE`."""

from pathlib import Path

from cffi import FFI
from llama_api import INCLUDE, current_api, llama_ffi

HERE = Path(__file__).parent


def _llama() -> FFI:
    ffi = llama_ffi((HERE / "ggml.cdef").read_text(encoding="utf-8"))
    ffi.cdef(current_api(HERE / "guard.h"))
    ffi.cdef("""
        extern "Python" void patchq_log(enum ggml_log_level, const char *, void *);
        extern "Python" bool patchq_run_signal_handlers(void *);
    """)
    ffi.set_source("patchq_engine._llama", '#include "guard.h"')
    return ffi


def _verify() -> FFI:
    ffi = FFI()
    ffi.include(_llama())
    ffi.cdef(current_api(INCLUDE / "llama-verify.h"))
    ffi.set_source("patchq_engine._verify", '#include "llama-verify.h"')
    return ffi


def _llama_exact() -> FFI:
    ffi = FFI()
    ffi.include(_llama())
    ffi.cdef(current_api(INCLUDE / "llama-exact.h"))
    ffi.set_source("patchq_engine._llama_exact", '#include "llama-exact.h"')
    return ffi
