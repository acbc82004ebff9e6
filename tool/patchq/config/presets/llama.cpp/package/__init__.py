"""A patched llama.cpp: where its files are, and what it was built from. `patchq_llama.raw` loads it."""

import json
from pathlib import Path
from typing import Any

LIB_DIR = Path(__file__).with_name("lib")
INCLUDE_DIR = Path(__file__).with_name("include")
BUILD_INFO: dict[str, Any] = json.loads(Path(__file__).with_name("build-info.json").read_bytes())
