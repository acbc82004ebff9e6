"""How the layers below `cli` say what they are doing, without printing."""


class Reporter:
    """Discards everything. The command line passes one that writes to stderr."""

    def step(self, message: str) -> None:
        """A piece of work begins."""

    def warn(self, message: str) -> None:
        """Something that the user should know, which does not stop the work."""

    def progress(self, done: int, total: int, unit: str) -> None:
        """The current step has come this far. `total` is 0 when it is not known."""

    def output(self, line: str) -> None:
        """A line that a child process wrote."""
