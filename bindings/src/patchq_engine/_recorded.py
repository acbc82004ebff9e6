"""What CMake wrote down about this wheel."""

import json
from pathlib import Path
from typing import Any

RECORDED: dict[str, Any] = json.loads(Path(__file__).with_name("build-info.json").read_bytes())
