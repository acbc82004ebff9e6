"""python -m patchq_engine"""

import argparse
import json
from dataclasses import asdict

from patchq_engine.info import build_info


def _info(as_json: bool) -> None:
    info = build_info()
    if as_json:
        print(json.dumps(asdict(info), indent=2, default=str))
        return
    rows = {
        "version": [info.version],
        "target": [info.target],
        "upstream": [info.upstream or "unknown"],
        "tree": [(info.tree or "unknown") + " (dirty: not the pin plus the patches alone)" * info.dirty],
        "patches": info.patches,
        "devices": [f"{device.name} ({device.description})" for device in info.devices],
        "libraries": [str(info.lib_dir)],
        "headers": [str(info.include_dir)],
    }
    for label, values in rows.items():
        print(f"{label:11}" + f"\n{'':11}".join(values or ["none"]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m patchq_engine", description="llama.cpp with patchq's series.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    info = commands.add_parser(
        "info", help="say what this wheel was built from", epilog="Example: python -m patchq_engine info --json"
    )
    info.add_argument("--json", action="store_true", help="print the result as JSON")
    _info(parser.parse_args().json)


if __name__ == "__main__":
    main()
