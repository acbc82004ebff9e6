"""Commits from a git repository, through the git program, so that credentials and proxies hold."""

import io
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from patchq.git import Git, GitError, user_environment
from patchq.reporter import Reporter
from patchq.upstream.source import SourceError
from patchq.urls import without_credentials

_RECEIVING = re.compile(r"Receiving objects: +\d+% \((\d+)/(\d+)\)")
_SHA256 = "it has SHA-256 object ids, and patchq reads only SHA-1 ones. Pin an archive of it instead"
_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
_FILTER = "blob:none"
_CHATTER = re.compile(r"(remote: )?(\w+ (objects|deltas)|Total )")


class NoSuchRevisionError(SourceError):
    """The repository answered, and lacks what was asked for."""


@dataclass(frozen=True)
class GitSource:
    location: str
    commit: str
    is_from_user: bool = True  # git allows fewer protocols for a URL that upstream's files give

    @property
    def name(self) -> str:
        return "git " + without_credentials(self.location)

    @property
    def key(self) -> str:
        return self.commit

    @property
    def variables(self) -> dict[str, str]:
        """What a git that fetches from it needs in its environment."""
        if self.is_from_user:
            return {}
        return {"GIT_PROTOCOL_FROM_USER": "0"}

    def fetch(self, repository: Git, reporter: Reporter) -> str:
        fetch = partial(_fetch, repository, reporter, variables=self.variables)
        try:
            fetch("--depth=1", "--", self.location, self.commit)
        except SourceError as error:
            if "mismatched algorithms" in str(error):
                raise SourceError(_SHA256) from None
            if "not our ref" in str(error):
                raise NoSuchRevisionError(f"it has no commit {self.commit}") from None
            # Old and dumb servers give only whole branches.
            if not re.search("unadvertised object|dumb http", str(error)):
                raise
            fetch("--update-shallow", "--", self.location, "+refs/*:refs/fetched/*")
        try:
            return repository.line("rev-parse", "--verify", f"{self.commit}^{{commit}}^{{tree}}")
        except GitError:
            raise NoSuchRevisionError(f"it has no commit {self.commit}") from None


def is_url(location: str) -> bool:
    """Whether a location is a URL by git's own rule: it has a colon before its first slash."""
    return bool(re.match(r"[^/]+:", location))


def locate(root: Path, git: str) -> str:
    """Return a URL as it is, and a local path from the project's root."""
    if not git or is_url(git):
        return git
    return str((root / os.path.expanduser(git)).resolve())  # noqa: PTH111


def is_commit_id(revision: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-fA-F]{40}", revision))


def find_commit(location: str, revision: str, reporter: Reporter) -> str:
    """Return the full id of a branch, a tag or a short id. Only the last needs a remote repository's history."""
    commit = _find_commit(location, revision, reporter)
    if len(commit) != 40:
        raise SourceError(_SHA256)
    return commit


def _find_commit(location: str, revision: str, reporter: Reporter) -> str:
    if is_commit_id(revision):
        return revision.lower()
    local = local_repository(location)
    if local:
        return _parse(local, revision)
    with tempfile.TemporaryDirectory() as folder:
        repository = Git(Path(folder))
        repository.init()
        refs = _list_refs(repository, location)
        for name in (revision, f"refs/{revision}", f"refs/tags/{revision}", f"refs/heads/{revision}"):
            commit = refs.get(name + "^{}") or refs.get(name)
            if commit:
                return commit
        if not re.fullmatch(r"[0-9a-fA-F]{4,40}|.*[~^].*", revision):
            raise NoSuchRevisionError(f"it has no branch or tag `{revision}`")
        reporter.step(f"Fetching the history of {without_credentials(location)}, to find {revision}")
        _fetch(repository, reporter, "--update-shallow", "--", location, *_BRANCHES_AND_TAGS)
        with suppress(KeyError):
            repository.run("update-ref", "--no-deref", "HEAD", refs["HEAD"])
        return _parse(repository, revision)


def list_tags(location: str) -> dict[str, str]:
    """Return the commit of each tag, by the tag's name."""
    with tempfile.TemporaryDirectory() as folder:
        repository = Git(Path(folder))
        repository.init()
        refs = _list_refs(repository, location)
    tags = [ref for ref in refs if ref.startswith("refs/tags/") and not ref.endswith("^{}")]
    return {ref.removeprefix("refs/tags/"): refs.get(ref + "^{}", refs[ref]) for ref in tags}


def has_tag(location: str, name: str) -> bool:
    return any(name in (tag, f"tags/{tag}", f"refs/tags/{tag}") for tag in list_tags(location))


def is_on_a_branch(source: GitSource, commit: str, reporter: Reporter) -> bool:
    """Whether a branch or a tag of the source's repository reaches the commit.

    That it can be fetched shows nothing, as a forge also serves the commits of all forks.
    """
    local = local_repository(source.location)
    if local:
        reached = local.line("rev-list", "--branches", "--tags", "--remotes", "HEAD")
        return commit in reached.split()
    with tempfile.TemporaryDirectory() as folder:
        repository = Git(Path(folder))
        repository.init()
        reporter.step(f"Fetching the history of {without_credentials(source.location)}, to find {commit[:12]}")
        options = ("--update-shallow", "--filter=tree:0")  # a server that cannot filter sends the files too
        _fetch(repository, reporter, *options, "--", source.location, *_BRANCHES_AND_TAGS, variables=source.variables)
        return commit in repository.line("rev-list", "--branches", "--tags").split()


def local_repository(location: str) -> Git | None:
    if is_url(location) or not Path(location).is_dir():
        return None
    dot_git = Path(location, ".git")
    return Git(dot_git if dot_git.exists() else Path(location))


def _list_refs(repository: Git, location: str) -> dict[str, str]:
    with repository.start("ls-remote", "--", location, stdin=subprocess.DEVNULL, env=user_environment()) as process:
        listed, said = (data.decode(errors="replace") for data in process.communicate())
    if process.returncode:
        raise SourceError(without_credentials(said.strip()))
    return {name: commit for commit, _, name in (line.partition("\t") for line in listed.splitlines())}


def fetch_history(location: str, commit: str, repository: Git, reporter: Reporter) -> None:
    """Fetch a commit with all its ancestors. They get a ref, so that a later fetch need not send them again."""
    reporter.step(f"Fetching the history of {without_credentials(location)}")
    _fetch(repository, reporter, "--update-shallow", "--", location, f"{commit}:refs/fetched/{commit}")


def fetch_without_files(
    location: str, wanted: list[str], repository: Git, reporter: Reporter, *, are_files: bool
) -> None:
    """Fetch refspecs, with no file's content if the server can leave that out. Or fetch such files, by their ids."""
    # The remote is given for this one command, as its URL may hold credentials.
    remote = f"url={location}", "promisor=true", f"partialclonefilter={_FILTER}"
    settings = [f"remote.upstream.{setting}" for setting in remote]
    if are_files:  # or the server would leave out those that our commits have
        settings.append("fetch.negotiationAlgorithm=noop")
    _fetch(repository, reporter, f"--filter={_FILTER}", "--update-shallow", "upstream", *wanted, settings=settings)


def fetch_with_parent(location: str, commit: str, repository: Git, reporter: Reporter) -> None:
    _fetch(repository, reporter, "--depth=2", "--", location, commit)


def _parse(repository: Git, revision: str) -> str:
    try:
        return repository.line("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except GitError:
        if not repository.exists():
            raise SourceError("it is not a git repository") from None
        raise NoSuchRevisionError(f"it has no branch, tag or commit `{revision}`") from None


def _fetch(
    repository: Git,
    reporter: Reporter,
    *args: str,
    variables: dict[str, str] | None = None,
    settings: Sequence[str] = (),
) -> None:
    said = []
    env = user_environment() | {"LC_ALL": "C"} | (variables or {})
    options = ("--progress", "--keep", "--no-tags", "--no-auto-gc", "--no-recurse-submodules")
    configured = (word for setting in settings for word in ("-c", setting))
    with repository.start(*configured, "fetch", *options, *args, stdin=subprocess.DEVNULL, env=env) as process:
        assert process.stderr
        for line in io.TextIOWrapper(process.stderr, errors="replace"):
            match = _RECEIVING.match(line)
            if match:
                reporter.progress(int(match[1]), int(match[2]), "objects")
            elif line.strip() and not _CHATTER.match(line):
                said.append(line.strip())
    if process.returncode:
        raise SourceError(without_credentials("\n".join(said)))
