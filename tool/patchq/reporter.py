"""How the layers below `cli` say what they are doing, without printing."""


class Reporter:
    """Discards everything. The command line passes one that writes to stderr."""

    def step(self, message: str) -> None:
        """Say that a piece of work begins."""

    def warn(self, message: str) -> None:
        """Say something that the user should know, which does not stop the work."""

    def progress(self, done: int, total: int, unit: str) -> None:
        """Say how far the current step has come. `total` is 0 when it is not known."""

    def output(self, line: str) -> None:
        """Pass on a line that a child process wrote."""
