"""Which paths a patch or an archive may name. Paths inside a tree are bytes, as in git."""

import re

# The names that some file system takes for .git: any case, with NTFS's suffixes and short name.
_DOT_GIT = re.compile(rb"(\.git|git~1)[. ]*([:\\].*)?", re.IGNORECASE | re.DOTALL)


def is_git_metadata(path: bytes) -> bool:
    return any(_DOT_GIT.fullmatch(part) for part in path.split(b"/"))


def leaves_tree(path: bytes) -> bool:
    return b"\0" in path or any(part in (b"", b".", b"..") for part in path.split(b"/"))


def parents(path: bytes) -> list[bytes]:
    """Return the folders above `path`, outermost first."""
    return [path[: match.start()] for match in re.finditer(b"/", path)]


def show(data: bytes) -> str:
    """Return a path or a line of source as text for a message."""
    return data.decode(errors="backslashreplace")
