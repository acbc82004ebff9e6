"""llama.h through cffi, with the backends loaded. Nothing is checked here: misuse can end the process."""

import os
from pathlib import Path

from patchq_engine import _log
from patchq_engine._llama import ffi, lib

__all__ = ["INCLUDE_DIR", "LIB_DIR", "LOAD_ERRORS", "ffi", "lib"]

LIB_DIR = Path(__file__).with_name("lib")
INCLUDE_DIR = Path(__file__).with_name("include")

_log.install()
with _log.engine_call() as LOAD_ERRORS:
    lib.ggml_backend_load_all_from_path(os.fsencode(LIB_DIR))
# With no backend, llama_backend_init would look for one in the current folder and load whatever it found there.
if lib.ggml_backend_dev_count():
    lib.llama_backend_init()
