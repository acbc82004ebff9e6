"""Tell whether two versions of a file differ only in comments and layout. In doubt, they do not."""

import ast
import re
import warnings
from pathlib import PurePosixPath

_C_FAMILY = {
    *(".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inl", ".cu", ".cuh", ".m", ".mm"),
    *(".metal", ".cl", ".comp", ".glsl"),
}
_C_TOKEN = re.compile(
    r"""(?P<space>//[^\n]*|/\*.*?\*/|[^\S\n]+)
    |(?:u8|[uUL])?R"(?P<mark>[^\s()\\]{0,16})\(.*?\)(?P=mark)"\w*
    |\#[^\S\n]*(?:include|import)[^\S\n]*<[^>\n]*>
    |\#[^\S\n]*define[^\S\n]+\w+\(
    |\.?\d(?:[eEpP][+-]|'\w|[\w.])*
    |\w*"(?:\\.|[^"\\\n])*"\w*|\w*'(?:\\.|[^'\\\n])*'\w*
    |\w+
    |<<<|>>>|<=>|<<=|>>=|->\*|\.\.\.|\+\+|--|->|::|<<|>>|&&|\|\||\#\#|\.\*|[-+*/%&|^<>=!]=
    |.""",
    re.DOTALL | re.VERBOSE,
)
# Pygments' names of the other languages in which it finds comments reliably. Their layout counts.
_LEXERS = {
    ".sh": "bash",
    ".bash": "bash",
    ".cmake": "cmake",
    "CMakeLists.txt": "cmake",
    ".toml": "toml",
    ".go": "go",
    ".rs": "rust",
    ".java": "java",
    ".kt": "kotlin",
    ".cs": "csharp",
    ".js": "javascript",
    ".ts": "typescript",
}
# Comments that a tool obeys, and a shell's here-documents, in which a `#` is text.
_DIRECTIVE = re.compile(r"\A#!.*|^[ \t]*(?:#.*coding[:=]|//go:|// \+build|//export |// ?@ts-).*", re.MULTILINE)
_HERE_DOCUMENT = re.compile(r"""<<-?\s*\\?(['"]?)([^\s'";&|<>()]+)\1(.*?)^\t*\2$""", re.DOTALL | re.MULTILINE)


def is_same_code(path: str, old: bytes, new: bytes) -> bool:
    file = PurePosixPath(path)
    first, second = (data.decode("latin-1") for data in (old, new))
    if _DIRECTIVE.findall(first) != _DIRECTIVE.findall(second):
        return False
    if file.suffix in _C_FAMILY:
        return _c_tokens(first) == _c_tokens(second)
    if file.suffix in (".py", ".pyi"):
        return (tree := _python_tree(old)) is not None and tree == _python_tree(new)
    is_script = not file.suffix and re.match(r"#!.*\b(ba|da)?sh\b", first)
    language = "bash" if is_script else _LEXERS.get(file.name) or _LEXERS.get(file.suffix)
    if not language or (language == "go" and 'import "C"' in first):  # whose comments are C
        return False
    if language == "bash" and _HERE_DOCUMENT.findall(first) != _HERE_DOCUMENT.findall(second):
        return False
    return _code_lines(language, first) == _code_lines(language, second)


def _c_tokens(text: str) -> list[str]:
    """Return the tokens. A line's end is one only where it ends a directive of the preprocessor."""
    tokens: list[str] = []
    is_first, in_directive = True, False
    for match in _C_TOKEN.finditer(re.sub(r"\\\r?\n", "", text)):
        if match[0] == "\n":
            tokens += ["\n"] if in_directive else []
            is_first, in_directive = True, False
        elif not match["space"]:
            if is_first and match[0].startswith("#"):
                tokens.append("\n")
                in_directive = True
            tokens.append(match[0])
            is_first = False
    return tokens


def _python_tree(data: bytes) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.dump(ast.parse(data))
    except (SyntaxError, ValueError, RecursionError):
        return None


def _code_lines(language: str, text: str) -> list[str]:
    """Return the lines without comments and trailing space. Empty ones are left out, unless they end another."""
    from pygments.lexers import get_lexer_by_name  # late, as it is slow to load
    from pygments.token import Comment, String

    parts: list[str] = []
    for _, kind, value in get_lexer_by_name(language).get_tokens_unprocessed(text + "\n"):
        # In a shell, a `#` inside a word begins no comment.
        is_inside_word = language == "bash" and parts and not parts[-1][-1:].isspace()
        if kind in (Comment, Comment.Single, Comment.Multiline) and not is_inside_word:
            parts.append("\n" if "\n" in value else " ")
        else:
            parts.append(repr(value) if kind[: len(String)] == String else value)
    code = re.sub(r"\\([ \t]*)\n", lambda match: repr(match[0]), "".join(parts))
    return [line.rstrip(" \t") for line in code.split("\n") if line.strip(" \t")]
