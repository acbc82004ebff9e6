"""The raw layer's declarations, for `python -m cffi.gen_src --ffi-var MODULE`.

The headers are read from the patched tree, so the layer follows the pin and the series with no copy to keep in step.
"""

import os
import re
from pathlib import Path

from cffi import FFI

HERE = Path(__file__).parent
INCLUDE = Path(os.environ["LLAMA_INCLUDE"])


def current_api(header: Path) -> str:
    """A header as cffi can parse it, without the deprecated calls and without training."""
    text = re.sub(r"//[^\n]*|/\*.*?\*/", "", header.read_text(encoding="utf-8"), flags=re.DOTALL)
    constants = re.findall(r"^\s*#\s*define\s+(LLAMA_\w+)[ \t]+-?\d\w*\s*$", text, flags=re.MULTILINE)
    for unwanted in (
        r"^#ifdef __cplusplus.*?^#endif",
        r"^[ \t]*#[^\n]*",
        r'(LLAMA_API\s+)?DEPRECATED\(.*?"\s*\)\s*;',
        r"struct llama_opt_params \{.*?\};",
        r"(LLAMA_API|typedef)[^;]*\bllama_opt_[^;]*;",
        r"\bLLAMA_API\b",
    ):
        text = re.sub(unwanted, "", text, flags=re.DOTALL | re.MULTILINE)
    text = re.sub(r"= GGML_\w+", "= ...", text)
    return text + "".join(f"\n#define {name} ..." for name in constants)


def _llama() -> FFI:
    ffi = FFI()
    ffi.cdef((HERE / "ggml.cdef").read_text(encoding="utf-8"))
    ffi.cdef(current_api(INCLUDE / "llama.h"))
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
