"""Upstream's commits, and those versions of its files that are asked for."""

import io
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

from patchq.config import Project
from patchq.files import locked
from patchq.git import Git
from patchq.reporter import Reporter
from patchq.upstream.remote import fetch_without_files, find_commit, local_repository, locate
from patchq.urls import without_credentials

_NO_FILE = "0" * 40
_RAW = re.compile(rb":\d+ \d+ (\w+) (\w+) \w+")
_FILES_IN_A_FETCH = 1000


@dataclass(frozen=True)
class FileStep:
    """What one commit does to one file. An id is "" where there is no file."""

    commit: str
    path: bytes
    before: str
    after: str


class UpstreamHistory:
    """A repository on this machine is read in place. The methods raise SourceError or GitError where there is none."""

    def __init__(self, project: Project, reporter: Reporter) -> None:
        self._project = project
        self._reporter = reporter
        self._location = locate(project.root, project.config.upstream.git)
        self._local = local_repository(self._location)
        self.git = self._local or Git(project.scratch() / "commits.git")

    def fetch(self, *revisions: str) -> list[str]:
        """Get these revisions with all their ancestors, and return their commits."""
        commits = [find_commit(self._location, revision, self._reporter) for revision in revisions]
        if not self._local:
            with locked(self._project.scratch() / "commits.lock", str(self.git.git_dir), self._reporter):
                self.git.init()
                # A ref shows that a commit has arrived whole, and spares a later fetch from sending it again.
                fetched = self.git.line("for-each-ref", "--format=%(objectname)").split()
                if wanted := [f"{commit}:refs/fetched/{commit}" for commit in set(commits).difference(fetched)]:
                    self._reporter.step(f"Fetching the history of {without_credentials(self._location)}")
                    fetch_without_files(self._location, wanted, self.git, self._reporter, are_files=False)
        return commits

    def steps(self, commits: list[str], paths: Iterable[bytes] = ()) -> list[FileStep]:
        """Return what each commit does to these files, or to all, in order. A merge counts from its first parent."""
        if not commits:
            return []
        rows = self.git.run("rev-list", "--no-walk=unsorted", "--parents", "--stdin", stdin=_lines(commits)).decode()
        pairs = _lines(" ".join(row.split()[:2]) for row in rows.splitlines())
        options = "--stdin", "-r", "-z", "--root", "--no-renames", "--no-abbrev"
        words = iter(self.git.run("diff-tree", *options, "--", *map(os.fsdecode, paths), stdin=pairs).split(b"\0")[:-1])
        steps = []
        commit = ""
        for word in words:
            if match := _RAW.fullmatch(word):
                before, after = (id_.decode().replace(_NO_FILE, "") for id_ in match.groups())
                steps.append(FileStep(commit, next(words), before, after))
            else:
                commit = word.decode()
        return steps

    def read_files(self, ids: Iterable[str]) -> dict[str, bytes]:
        """Return the content of these files, but for any that upstream does not give."""
        wanted = sorted(set(ids) - {""})
        files = self._stored_files(wanted)
        missing = [] if self._local else [id_ for id_ in wanted if id_ not in files]
        for start in range(0, len(missing), _FILES_IN_A_FETCH):
            batch = missing[start : start + _FILES_IN_A_FETCH]
            fetch_without_files(self._location, batch, self.git, self._reporter, are_files=True)
        return files | self._stored_files(missing)

    def _stored_files(self, ids: list[str]) -> dict[str, bytes]:
        output = io.BytesIO(self.git.run("cat-file", "--batch", stdin=_lines(ids)) if ids else b"")
        files = {}
        for id_ in ids:
            header = output.readline().split()
            if header[1] != b"missing":
                files[id_] = output.read(int(header[2]) + 1)[:-1]
        return files


def _lines(words: Iterable[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()
