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
from patchq.treepath import show
from patchq.upstream.remote import fetch_without_files, find_commit, local_repository, locate
from patchq.urls import without_credentials

_RAW = re.compile(rb":(\d+) (\d+) (\w+) (\w+) \w+")
_FILES_IN_A_FETCH = 1000


@dataclass(frozen=True)
class FileStep:
    """What one commit does to one file. Each side is a mode and an id, or None where there is no file."""

    commit: str
    path: bytes
    before: tuple[int, str] | None
    after: tuple[int, str] | None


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
                missing = [commit for commit in dict.fromkeys(commits) if not self._is_fetched(commit)]
                wanted = [f"{commit}:refs/fetched/{commit}" for commit in missing]
                if wanted:
                    self._reporter.step(f"Fetching the history of {without_credentials(self._location)}")
                    fetch_without_files(self._location, wanted, self.git, self._reporter, are_files=False)
        return commits

    def _is_fetched(self, commit: str) -> bool:
        return bool(self.git.run("for-each-ref", "--count=1", "--contains", commit, success=(0, 129)))

    def commit_named(self, name: str) -> str:
        """Return the commit that a whole or a short id means, or "" if the history so far has none."""
        found = self.git.run("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}", success=(0, 1, 128))
        return found.decode().strip()

    def has_ancestor(self, commit: str, ancestor: str) -> bool:
        return not self.git.line("rev-list", "--max-count=1", ancestor, f"^{commit}")

    def subject_of(self, commit: str) -> str:
        row = self.git.run("rev-list", "--max-count=1", "--encoding=UTF-8", "--format=%s", commit).partition(b"\n")[2]
        return show(row).strip()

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
            match = _RAW.fullmatch(word)
            if match:
                before, after = (_side(match[mode], match[mode + 2]) for mode in (1, 2))
                steps.append(FileStep(commit, next(words), before, after))
            else:
                commit = word.decode()
        return steps

    def read_files(self, ids: Iterable[str]) -> dict[str, bytes]:
        """Return the content of these files, but for any that upstream does not give."""
        wanted = sorted(set(ids))
        files = self._stored_files(wanted)
        missing = []
        if not self._local:
            missing = [id_ for id_ in wanted if id_ not in files]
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


def _side(mode: bytes, object_id: bytes) -> tuple[int, str] | None:
    if not int(mode, 8):
        return None
    return int(mode, 8), object_id.decode()


def _lines(words: Iterable[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()
