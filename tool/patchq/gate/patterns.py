"""The path patterns of patchq.toml, which are read as .gitignore reads them."""

from collections.abc import Callable, Iterable

from pathspec import GitIgnoreSpec

from patchq.errors import UsageError


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Return a test of whether a path, or a folder above it, matches. A path that is given outright always does."""
    given = [pattern.rstrip("/") for pattern in patterns]
    lines = [pattern[1:] if pattern.startswith("./") else pattern for pattern in given]
    try:
        spec = GitIgnoreSpec.from_lines(lines)
    except ValueError as error:
        raise UsageError(f"patchq.toml has a pattern that cannot be read: {error}") from None
    # In these, .gitignore would see a class of characters, a comment, an exception or an escape.
    outright = tuple(f"{line.lstrip('/')}/" for line in lines if {*line} & {*"[#!\\"})
    return lambda path: f"{path}/".startswith(outright) or spec.match_file(path)
