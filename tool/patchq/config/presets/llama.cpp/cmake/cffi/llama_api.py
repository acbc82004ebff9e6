"""Turns llama.cpp's headers into declarations for cffi. A wheel project's native/declare.py imports this.

The headers are read from the patched tree, so a module follows the pin and the series with no copy to keep in step.
"""

import os
import re
from pathlib import Path

from cffi import FFI

SOURCE = Path(os.environ["LLAMA_SOURCE"])
INCLUDE = SOURCE / "include"


def current_api(header: Path) -> str:
    """A header as cffi can parse it, without the deprecated calls and without training."""
    # Comments go, and strings stay: one may hold a URL.
    text = re.sub(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', r"\1", header.read_text(encoding="utf-8"), flags=re.DOTALL)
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


def llama_ffi(ggml_enums: str) -> FFI:
    """Return the declarations of llama.h, given those of ggml's enums that it refers to."""
    ffi = FFI()
    ffi.cdef(ggml_enums)
    ffi.cdef(Path(__file__).with_name("ggml.cdef").read_text(encoding="utf-8"))
    ffi.cdef(current_api(INCLUDE / "llama.h"))
    return ffi
