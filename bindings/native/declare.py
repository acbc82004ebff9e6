"""The raw layer's declarations, for `python -m cffi.gen_src`.

llama.h is read from the patched tree, so the layer follows the pin and the series with no copy to keep in step.
"""

import os
import re
from pathlib import Path

from cffi import FFI


def current_api(header: str) -> str:
    """llama.h as cffi can parse it, without the deprecated calls and without training."""
    text = re.sub(r"//[^\n]*|/\*.*?\*/", "", header, flags=re.DOTALL)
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


ffibuilder = FFI()
ffibuilder.cdef(Path(__file__).with_name("ggml.cdef").read_text(encoding="utf-8"))
ffibuilder.cdef(current_api(Path(os.environ["LLAMA_HEADER"]).read_text(encoding="utf-8")))
ffibuilder.cdef("""
    struct llama_model * patchq_load_model(const char *, struct llama_model_params);
    struct llama_context * patchq_new_context(struct llama_model *, struct llama_context_params);
    int32_t patchq_process(struct llama_context *, enum llama_process_type, struct llama_batch_ext *, bool);
    void patchq_discard_log(enum ggml_log_level, const char *, void *);
    extern "Python" void patchq_log(enum ggml_log_level, const char *, void *);
""")
ffibuilder.set_source("patchq_engine._llama", '#include "guard.h"')
