"""Work on another thread, whose child processes can be stopped from the first."""

import threading
from collections.abc import Callable


class Background(threading.Thread):
    """A thread that starts its work at once, and can be cancelled."""

    def __init__(self, work: Callable[[], object]) -> None:
        super().__init__(daemon=True)
        self.is_cancelled = False
        self._work = work
        self._error: Exception | None = None
        self.start()

    def run(self) -> None:
        try:
            self._work()
        except Exception as error:
            self._error = error

    def finish(self) -> None:
        """Wait for the work, and raise what it raised."""
        self.join()
        if self._error:
            raise self._error

    def cancel(self) -> None:
        self.is_cancelled = True
        self.join()


def raise_if_cancelled() -> None:
    """Raise if this thread's work has been cancelled."""
    thread = threading.current_thread()
    if isinstance(thread, Background) and thread.is_cancelled:
        raise InterruptedError
