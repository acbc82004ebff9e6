"""Say what this wheel was built from, and which devices it finds."""

import json
from argparse import Namespace
from dataclasses import asdict

from patchq_engine.devices import Backend
from patchq_engine.info import build_info


def _state(backend: Backend) -> str:
    if not backend.problem:
        return "loaded"
    if backend.loaded:
        return f"loaded, but {backend.problem}"
    return f"not loaded: {backend.problem}"


def run(arguments: Namespace) -> int:
    info = build_info()
    if arguments.json:
        print(json.dumps(asdict(info), indent=2, default=str))
        return 0
    rows = {
        "version": [info.version],
        "target": [info.target],
        "components": info.components,
        "upstream": [info.upstream or "unknown"],
        "tree": [(info.tree or "unknown") + (" (dirty: not the pin plus the patches alone)" if info.dirty else "")],
        "patches": info.patches,
        "devices": [f"{device.name} ({device.description})" for device in info.devices],
        "backends": [f"{backend.name}: {_state(backend)}" for backend in info.backends],
        "libraries": [str(info.lib_dir)],
        "headers": [str(info.include_dir)],
    }
    for label, values in rows.items():
        print(f"{label:12}" + f"\n{'':12}".join(values or ["none"]))
    return 0
