"""The path patterns of patchq.toml. They are read as .gitignore reads them, without `!` and character classes."""

import re
from collections.abc import Callable, Iterable

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Whether a path, or a folder above it, matches any of the patterns."""
    expressions = [re.compile(_translate(pattern), re.DOTALL) for pattern in patterns]
    return lambda path: any(expression.fullmatch(path) for expression in expressions)


def _translate(pattern: str) -> str:
    pattern = pattern.rstrip("/")
    anywhere = "" if "/" in pattern else _WILDCARDS["**/"]
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", pattern.removeprefix("./").lstrip("/"))
    return anywhere + "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts) + "(?:/.*)?"
