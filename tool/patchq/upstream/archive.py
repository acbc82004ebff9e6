"""An archive as a source: fetched once, and checked by its hash before it is opened."""

import hashlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

from patchq.config import Project
from patchq.config.pin import Archive
from patchq.files import sha256_of
from patchq.git import Git
from patchq.reporter import Reporter
from patchq.upstream import download
from patchq.upstream.source import SourceError, without_credentials
from patchq.upstream.unpack import import_archive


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
        if self.archive.path:
            file = self.project.path(self.archive.path)
            if not file.is_file():
                raise SourceError(f"there is no file {file}")
            self._check(file)
        else:
            file = self.downloads / self.archive.sha256
            if not (file.is_file() and sha256_of(file) == self.archive.sha256):
                self._download(file, reporter)
        reporter.step(f"Unpacking {self.name}")
        return import_archive(file, self.archive.subdir, repository)

    def _download(self, target: Path, reporter: Reporter) -> None:
        self.downloads.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.downloads) as folder:
            if self.archive.pypi:
                file = download.from_index(self.archive.pypi, self.archive.sha256, Path(folder), reporter)
            else:
                file = download.from_url(self.archive.url, Path(folder), reporter)
            self._check(file)
            file.replace(target)

    def _check(self, file: Path) -> None:
        if (found := sha256_of(file)) != self.archive.sha256:
            raise SourceError(f"its sha256 is {found}, but patchq.toml says {self.archive.sha256}")
