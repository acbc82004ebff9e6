"""python -m patchq_engine"""

import argparse
import logging
import os
import sys

from patchq_engine._cli import generate, info, parity
from patchq_engine.errors import DeviceError, EngineError


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m patchq_engine", description="llama.cpp with patchq's series.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in {"info": info, "generate": generate, "parity": parity}.items():
        epilog = f"Example: {parser.prog} {name} {module.EXAMPLE}"
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, epilog=epilog)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        command.add_argument("-v", "--verbose", action="store_true", help="show the engine's log")
        command.set_defaults(run=module.run)
    arguments = parser.parse_args()
    if arguments.verbose:
        logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        status = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as the signal module's documentation advises
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    except DeviceError as error:
        parser.exit(3, f"error: {error}\n")
    except (EngineError, OSError, UnicodeError) as error:
        parser.exit(2, f"error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "\nInterrupted.\n")
    sys.exit(status)
