"""The tables that say where upstream, the patches and the work tree are."""

import re
from dataclasses import dataclass, field

from patchq.config.values import check_strip, checked_hex, require


@dataclass
class Archive:
    sha256: str
    pypi: str = ""
    url: str = ""
    path: str = ""
    subdir: str = ""

    def __post_init__(self) -> None:
        self.sha256 = checked_hex("upstream.archives.sha256", self.sha256, 64)
        require(self.sha256, "`upstream.archives.sha256` is empty")
        sources = [source for source in (self.pypi, self.url, self.path) if source]
        require(len(sources) == 1, "each of `upstream.archives` needs exactly one of `pypi`, `url` and `path`")
        require(
            not self.pypi or re.fullmatch(r"\w[\w.-]*==[\w.!+-]+", self.pypi),
            f"`upstream.archives.pypi` must be NAME==VERSION, not {self.pypi!r}",
        )


@dataclass
class Upstream:
    git: str = ""
    commit: str = ""
    tree: str = ""
    archives: list[Archive] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.commit = checked_hex("upstream.commit", self.commit, 40)
        self.tree = checked_hex("upstream.tree", self.tree, 40)
        require(self.git or self.archives, "`upstream` needs `git` or `archives`")
        require(self.commit or self.archives, "`upstream.git` needs `upstream.commit`")
        require(
            self.tree or not self.archives,
            "`upstream.archives` needs `upstream.tree`, to check what the archive holds",
            "In a clone of upstream, `git rev-parse 'COMMIT^{tree}'` prints it.",
        )


@dataclass
class Queue:
    patches: str = "patches"
    worktree: str = "third_party/upstream"
    strip: int | None = None

    def __post_init__(self) -> None:
        check_strip("queue.strip", self.strip)
