"""An archive as a source: fetched once, and checked by its hash before it is opened."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from patchq.config import Project
from patchq.config.pin import Archive
from patchq.files import sha256_of
from patchq.git import Git
from patchq.reporter import Reporter
from patchq.upstream.source import SourceError
from patchq.urls import without_credentials


@dataclass(frozen=True)
class ArchiveSource:
    archive: Archive
    project: Project
    downloads: Path

    @property
    def name(self) -> str:
        archive = self.archive
        if archive.pypi:
            return f"sdist {archive.pypi}"
        return "archive " + (archive.path or without_credentials(archive.url))

    @property
    def key(self) -> str:
        return hashlib.sha256(f"{self.archive.sha256}/{self.archive.subdir}".encode()).hexdigest()

    def fetch(self, repository: Git, reporter: Reporter) -> str:
        # Late, as these are slow to load, and the cache usually has the tree.
        from patchq.upstream import download
        from patchq.upstream.unpack import import_archive

        if self.archive.path:
            file = self.project.path(self.archive.path)
            if not file.is_file():
                raise SourceError(f"there is no file {file}")
            download.checked_hash(file, self.archive.sha256)
        else:
            file = self.downloads / self.archive.sha256
            if not (file.is_file() and sha256_of(file) == self.archive.sha256):
                file = download.keep(self.archive.pypi, self.archive.url, self.archive.sha256, self.downloads, reporter)
        reporter.step(f"Unpacking {self.name}")
        tree = import_archive(file, self.archive.subdir, repository)
        if not self.archive.path:  # the cache keeps the tree, in less room
            file.unlink(missing_ok=True)
        return tree
