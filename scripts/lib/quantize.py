"""Quantize a model with the installed wheel: quantize.py IN.gguf OUT.gguf TYPE, where TYPE is such as Q4_K_M."""

import os
import sys
from pathlib import Path

from patchq_engine.raw import ffi, lib


def quantize(source, target, kind):
    params = lib.llama_model_quantize_default_params()
    params.ftype = getattr(lib, f"LLAMA_FTYPE_MOSTLY_{kind}")
    unfinished = Path(f"{target}.part")
    if lib.llama_model_quantize(os.fsencode(source), os.fsencode(unfinished), ffi.addressof(params)):
        sys.exit(f"error: {source} cannot be quantized to {kind}")
    unfinished.replace(target)


if __name__ == "__main__":
    quantize(*sys.argv[1:])
