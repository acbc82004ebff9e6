"""python -m patchq_engine"""

import logging
import os
import sys

from patchq_engine._cli import generate, info, parity
from patchq_engine._cli.arguments import make_parsers
from patchq_engine.errors import DeviceError, EngineError

_RUN = {"info": info.run, "generate": generate.run, "parity": parity.run}


def main() -> None:
    parser, _ = make_parsers()
    arguments = parser.parse_args()
    if arguments.verbose:
        logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        status = _RUN[arguments.command](arguments)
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
