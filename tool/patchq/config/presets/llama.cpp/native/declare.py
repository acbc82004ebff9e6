"""The raw layer's declarations, for `python -m cffi.gen_src --ffi-var _llama`."""

import re

from cffi import FFI
from llama_api import SOURCE, current_api, llama_ffi

ENUMS = {
    "ggml_type": "ggml.h",
    "ggml_log_level": "ggml.h",
    "ggml_numa_strategy": "ggml-cpu.h",
    "ggml_backend_dev_type": "ggml-backend.h",
}


def _enum(name: str, header: str) -> str:
    """Return one of ggml's enums as this tree has it, with any types that a fork has added."""
    found = re.search(rf"enum {name} \{{.*?\}};", current_api(SOURCE / "ggml/include" / header), re.DOTALL)
    if not found:
        raise ValueError(f"{header} has no enum {name}")
    return found[0]


def _llama() -> FFI:
    ffi = llama_ffi("\n".join(_enum(name, header) for name, header in ENUMS.items()))
    ffi.set_source("patchq_llama._llama", '#include "llama.h"')
    return ffi
