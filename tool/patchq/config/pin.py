"""The tables that say where upstream, the patches and the work tree are."""

import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from patchq.config.values import check_strip, checked_hex, require
from patchq.errors import UsageError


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
class OtherPlace:
    """Another place that holds the pin."""

    file: str = ""
    match: str = ""
    submodule: str = ""

    def __post_init__(self) -> None:
        require(bool(self.file) != bool(self.submodule), "each of `upstream.also_in` needs `file` or `submodule`")
        require(self.file or not self.match, "`upstream.also_in.match` needs `file`")
        try:
            groups = re.compile(self.match.encode()).groups
        except re.error as error:
            raise UsageError(f"`upstream.also_in.match` is not a regular expression: {error}") from None
        require(groups <= 1, "`upstream.also_in.match` may have one group, for the pin", "Write others as `(?:...)`.")

    @property
    def path(self) -> str:
        return self.file or self.submodule


@dataclass
class Overlay:
    folder: str
    to: str = "."

    def __post_init__(self) -> None:
        path = PurePosixPath(self.to)
        require(not path.is_absolute() and ".." not in path.parts, "`upstream.overlays.to` must lie inside the tree")


@dataclass
class Upstream:
    git: str = ""
    commit: str = ""
    tree: str = ""
    archives: list[Archive] = field(default_factory=list)
    rev: str = ""
    also_in: list[OtherPlace] = field(default_factory=list)
    without_submodules: list[str] = field(default_factory=list)
    overlays: list[Overlay] = field(default_factory=list)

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

    @property
    def number(self) -> str:
        """The digits of a `rev` such as b6500, or else "0"."""
        match = re.fullmatch(r"[A-Za-z]*([0-9]+)", self.rev)
        return match[1] if match else "0"


@dataclass
class Queue:
    patches: str = "patches"
    worktree: str = "third_party/upstream"
    strip: int | None = None

    def __post_init__(self) -> None:
        check_strip("queue.strip", self.strip)
