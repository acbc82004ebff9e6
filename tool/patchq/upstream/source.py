"""What the cache needs of a place that upstream can come from."""

from typing import Protocol

from patchq.git import Git
from patchq.reporter import Reporter


class SourceError(Exception):
    """This source cannot give the pin. The next one may."""


class Source(Protocol):
    @property
    def name(self) -> str:
        """The source's name in messages."""

    @property
    def key(self) -> str:
        """A text that identifies the content, wherever it is fetched from."""

    def fetch(self, repository: Git, reporter: Reporter) -> str:
        """Put the objects into the empty `repository` and return the id of the root tree."""
