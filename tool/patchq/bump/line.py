"""Upstream's commits from the pin to a later one. A position counts from the pin, which is 0."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from patchq.config import Project
from patchq.config.pin import Upstream
from patchq.errors import UsageError
from patchq.git import Git, GitError
from patchq.reporter import Reporter
from patchq.stack.replay.model import UpstreamCommit
from patchq.treepath import show
from patchq.upstream.remote import list_tags, locate
from patchq.upstream.resolve import new_pin

_PRERELEASE = re.compile(r"(?<![a-z])(alpha|beta|rc|pre|preview|dev|snapshot|nightly)(?![a-z])|\d[ab]\d", re.IGNORECASE)


class Line:
    """It follows first parents, so a merge stands for its whole branch. `names` gives some commits a `rev`."""

    def __init__(self, project: Project, history: Git, end: str, names: Mapping[str, str], reporter: Reporter) -> None:
        self._project = project
        self._history = history
        self._names = names
        self._reporter = reporter
        pin = project.config.upstream.commit
        descendants = set(_descendants(history, pin, end))
        first_parents = history.line("rev-list", "--first-parent", "--reverse", f"{pin}..{end}").split()
        self.commits = [pin, *(commit for commit in first_parents if commit in descendants)]
        self.end = len(self.commits) - 1

    def describe(self, position: int) -> UpstreamCommit:
        commit = self.commits[position]
        row = self._history.run("rev-list", "--max-count=1", "--encoding=UTF-8", "--format=%s", commit)
        return UpstreamCommit(commit, show(row.partition(b"\n")[2]).strip())

    def label(self, position: int) -> str:
        if position:
            return f"{self.commits[position][:12]} ({position} of {self.end})"
        return "the pin"

    def touching(self, paths: Iterable[str]) -> list[int]:
        """Return the positions of the commits that change any of these files."""
        span = f"{self.commits[0]}..{self.commits[-1]}"
        found = set(self._history.line("rev-list", "--first-parent", span, "--", *paths).split())
        return [position for position, commit in enumerate(self.commits) if commit in found]

    def pin_at(self, position: int) -> Upstream:
        """Return the pin as patchq.toml would have it there. Its tree is in the cache afterwards."""
        if not position:
            return self._project.config.upstream
        commit = self.commits[position]
        return replace(new_pin(self._project, commit, "", None, self._reporter), rev=self._names.get(commit, ""))


def require_history(project: Project) -> None:
    upstream = project.config.upstream
    if not (upstream.git and upstream.commit):
        raise UsageError("the pin has no history to search", hint="Set `git` and `commit` under [upstream].")


def tags_like(project: Project, pattern: str) -> dict[str, str]:
    """Return the name of each of upstream's tags that matches, by its commit."""
    tags = list_tags(locate(project.root, project.config.upstream.git))
    matching = {tags[name]: name for name in sorted(tags, key=tag_rank) if fnmatchcase(name, pattern)}
    if not matching:
        raise UsageError(f"upstream has no tag that matches `{pattern}`", hint="Give a pattern such as 'v*'.")
    return matching


def tag_rank(name: str) -> tuple[bool, list[int], str]:
    """Return what decides between the tags of one commit: a release wins, and then the higher version."""
    return not _PRERELEASE.search(name), [int(number) for number in re.findall(r"[0-9]+", name)], name


def newest_of(history: Git, pin: str, end: str, commits: Mapping[str, str]) -> str:
    """Return the newest of these commits that lies between the pin and `end`, or else the pin."""
    return next((commit for commit in _descendants(history, pin, end) if commit in commits), pin)


def _descendants(history: Git, pin: str, end: str) -> list[str]:
    """List the commits that descend from the pin and lead to `end`, each before its parents."""
    try:
        history.run("merge-base", "--is-ancestor", pin, end)
    except GitError:
        hint = "Give a later commit of the pin's branch. A shallow repository must reach back to the pin."
        raise UsageError(f"commit {end[:12]} does not descend from the pin, {pin[:12]}", hint=hint) from None
    return history.line("rev-list", "--date-order", "--ancestry-path", f"{pin}..{end}").split()
