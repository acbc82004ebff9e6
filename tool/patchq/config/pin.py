"""The tables that say where upstream, the patches and the work tree are."""

import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from patchq.config.values import check_strip, checked_hex, require
from patchq.errors import UsageError


@dataclass
class Archive:
    """A tar or zip file of the pinned tree. Archives are tried in order, before `git`.

    An archive's tree has all its files, ignored ones too, with their modes, and nothing named `.git`. `upstream.commit`
    cannot be checked against an archive, so change it together with `upstream.tree`.
    """

    sha256: str
    """The file's hash."""
    pypi: str = ""
    """`NAME==VERSION` of an sdist. pip fetches it with your index settings, and runs its build backend once the hash
    has matched.
    """
    url: str = ""
    """Or a URL. A `USER:PASSWORD@` in it goes to that server alone. Neither that nor a query is ever printed."""
    path: str = ""
    """Or a local file."""
    subdir: str = ""
    """Where the tree is, below the archive's one top folder if it has one."""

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
    """Another place that holds the pin. See docs/how-to/own-build.md#one-pin."""

    file: str = ""
    """A file. Without `match`, it holds nothing but the pin."""
    match: str = ""
    """A regular expression. In every match, its one group is the pin, or all of the match if it has no group. `^` and
    `$` match at each line.
    """
    submodule: str = ""
    """Or the path of a submodule."""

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
    """A folder of the project that is copied into the tree. See docs/how-to/own-build.md#overlays."""

    folder: str
    """The project's folder. `.git`, `__pycache__` and `.DS_Store` are not copied."""
    to: str = "."
    """Where it goes in the tree."""

    def __post_init__(self) -> None:
        path = PurePosixPath(self.to)
        require(not path.is_absolute() and ".." not in path.parts, "`upstream.overlays.to` must lie inside the tree")


@dataclass
class Upstream:
    """The pin, and where to get it. A repository with SHA-256 ids cannot be read, so pin an archive of it.

    What is fetched goes into a cache that all checkouts share, and later runs work offline. The cache is `patchq` in
    your user cache folder, or `$PATCHQ_CACHE`. It holds all trees in one git repository, so a new pin adds only what
    has changed. Work trees do not depend on it, and it can be deleted at any time.
    """

    git: str = ""
    """A URL or a local path. It may be shallow. git fetches the one commit, with your credentials and proxies."""
    commit: str = ""
    """The full commit id. It is needed with `git`."""
    tree: str = ""
    """The id of that commit's tree, which every source must give. It is needed with archives."""
    archives: list[Archive] = field(default_factory=list)
    rev: str = ""
    """The tag or branch by which the commit was pinned. It is only a name, and is never looked up again."""
    also_in: list[OtherPlace] = field(default_factory=list)
    without_submodules: list[str] = field(default_factory=list)
    """Paths or names of submodules that are not fetched. See docs/how-to/own-build.md#upstreams-submodules."""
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
        if match:
            return match[1]
        return "0"


@dataclass
class Queue:
    """Where the patches and the patched tree are."""

    patches: str = "patches"
    """The patch folder. It may not lie inside the work tree."""
    worktree: str = "third_party/upstream"
    """The work tree."""
    strip: int | None = None
    """The `-p` level of each patch that is given none. By default patchq finds it. See
    docs/reference/patches.md#the--p-level.
    """

    def __post_init__(self) -> None:
        check_strip("queue.strip", self.strip)
