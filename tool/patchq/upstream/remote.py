"""One commit from a git repository, through the git program, so that credentials and proxies hold."""

import io
import re
import subprocess
from dataclasses import dataclass

from patchq.git import Git, GitError, user_environment
from patchq.reporter import Reporter
from patchq.upstream.source import SourceError, without_credentials

_RECEIVING = re.compile(r"Receiving objects: +\d+% \((\d+)/(\d+)\)")
_CHATTER = re.compile(r"(remote: )?(\w+ (objects|deltas)|Total )")


@dataclass(frozen=True)
class GitSource:
    location: str
    commit: str

    @property
    def name(self) -> str:
        return "git " + without_credentials(self.location)

    @property
    def key(self) -> str:
        return self.commit

    def fetch(self, repository: Git, reporter: Reporter) -> str:
        try:
            self._fetch(repository, reporter, "--depth=1", "--", self.location, self.commit)
        except SourceError as error:
            # Old and dumb servers give only whole branches.
            if not re.search("unadvertised object|dumb http", str(error)):
                raise
            self._fetch(repository, reporter, "--update-shallow", "--", self.location, "+refs/*:refs/fetched/*")
        try:
            return repository.line("rev-parse", "--verify", f"{self.commit}^{{commit}}^{{tree}}")
        except GitError:
            raise SourceError(f"it has no commit {self.commit}") from None

    def _fetch(self, repository: Git, reporter: Reporter, *args: str) -> None:
        said = []
        env = user_environment() | {"LC_ALL": "C"}
        options = ("--progress", "--keep", "--no-tags", "--no-auto-gc", "--no-recurse-submodules")
        with repository.start("fetch", *options, *args, stdin=subprocess.DEVNULL, env=env) as process:
            assert process.stderr
            for line in io.TextIOWrapper(process.stderr, errors="replace"):
                if match := _RECEIVING.match(line):
                    reporter.progress(int(match[1]), int(match[2]), "objects")
                elif line.strip() and not _CHATTER.match(line):
                    said.append(line.strip())
        if process.returncode:
            missing = any("not our ref" in line for line in said)
            raise SourceError(f"it has no commit {self.commit}" if missing else "\n".join(said))
