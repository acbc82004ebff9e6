"""The program's entry. Most commands are over in a moment, so Python's cycle collector is kept from taking a tenth."""

import atexit
import gc


def run() -> None:
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from patchq.cli import main

    main()


if __name__ == "__main__":
    run()
