"""Tell whether two versions of a file differ only in comments and layout. In doubt, they do not."""

import ast
import os
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import PurePosixPath

from patchq.git import Git
from patchq.lab.trees import Trees
from patchq.series.model import SYMLINK
from patchq.stack.store.objects import Store

C_FAMILY = (
    *(".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inl", ".inc", ".cu", ".cuh", ".m", ".mm"),
    *(".metal", ".cl", ".comp", ".glsl"),
)
_C_TOKEN = re.compile(
    r"""(?P<space>//(?:\\\r?\n|[^\n])*|/\*.*?\*/|[^\S\n]+)
    |(?P<splice>\\\r?\n)
    |(?:u8|[uUL])?R"(?P<mark>[^\s()\\]{0,16})\(.*?\)(?P=mark)"\w*
    |\#[^\S\n]*(?:include|import)[^\S\n]*<[^>\n]*>
    |\#[^\S\n]*define[^\S\n]+\w+\(
    |\.?\d(?:[eEpP][+-]|'\w|[\w.])*
    |\w*"(?:\\\r?.|[^"\\\n])*"\w*|\w*'(?:\\.|[^'\\\n])*'\w*
    |[\w$]+
    |<<<|>>>|<=>|<<=|>>=|->\*|\.\.\.|\+\+|--|->|::|<<|>>|&&|\|\||\#\#|\.\*|[-+*/%&|^<>=!]=
    |.""",
    re.DOTALL | re.VERBOSE,
)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)((?:\\\r?\n|.)*)", re.MULTILINE)
_C_LINE_WORDS = {"__LINE__", "__builtin_LINE", "source_location", "assert"}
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
# Comments that a tool obeys or runs. Rust's documentation holds tests.
_DIRECTIVE = re.compile(
    r"\A#!.*|^[ \t]*(?:#.*coding[:=]|//go:|// \+build|//export |//line |// ?@ts-|//# |/// *<reference|// Output:).*"
    r"|^#(?:SBATCH|PBS|\$ | *(?:cython|distutils):).*|^# /// (?s:.*?)^# ///$"
    r"|/\*+ *[@#]__\w+|(?i:\bfalls?[ -]?thr(?:ough|u)\b)",
    re.MULTILINE,
)
_RUST_DOCUMENTATION = re.compile(r"//[/!].*|/\*[*!](?s:.*?)\*/")
# Text of several lines, in which what looks like a comment is none. Pygments misses some.
_LONG_TEXT = re.compile(
    r"""<<-?\s*\\?(['"]?)([^\s'";&|<>()]+)\1(.*?)^\t*\2$|(\"\"\".*?\"\"\"|'''.*?'''|\[=*\[.*?\]=*\])""",
    re.DOTALL | re.MULTILINE,
)
# JavaScript's templates of several lines, and its regular expressions that seem to begin a comment.
_TEMPLATE = re.compile(r"`[^`]*\n[^`]*`|/[^/\n]*\[[^]\n]*/.*")
# What gives a program its own line numbers or its own text.
_READS_ITSELF = re.compile(
    r"LINENO|CURRENT_LIST_LINE|\b(?:line|column|stringify)!|lineno|getsource|CallerLineNumber|getLineNumber"
    r"|runtime\.Caller|Location::caller"
)


class Likeness(IntEnum):
    SAME = 0
    MOVES_LINES = 1  # the same code, of which some uses its line number and has moved
    DIFFERENT = 2


@dataclass(frozen=True)
class MacroNames:
    """The macros of a tree that can turn layout into behaviour."""

    quoting: frozenset[str]  # may make a string of an argument, in which spaces count
    numbering: frozenset[str]  # use the number of their line

    @classmethod
    def of(cls, sources: Iterable[str]) -> "MacroNames":
        words: dict[str, set[str]] = {}
        for source in sources:
            for name, body in _DEFINE.findall(source):
                words.setdefault(name, set()).update(re.findall(r"\w+|#+", body))
        return cls(_users(words, {"#", "assert"}), _users(words, _C_LINE_WORDS))


def _users(words: dict[str, set[str]], used: set[str]) -> frozenset[str]:
    """Return these words with each macro that uses one, directly or through another."""
    found = set(used)
    while more := {name for name, own in words.items() if name not in found and not own.isdisjoint(found)}:
        found |= more
    return frozenset(found)


class Macros:
    """Reads the macros of the series' tree, when they are first needed."""

    def __init__(self, trees: Trees) -> None:
        self._trees = trees

    @cached_property
    def names(self) -> MacroNames:
        listing = Git(self._trees.git_dir).run("ls-tree", "-r", "-z", self._trees.top)
        rows = [row.partition(b"\t") for row in listing.split(b"\0") if b" blob " in row[:12]]
        blobs = [about.split()[2].decode() for about, _, path in rows if os.fsdecode(path).endswith(C_FAMILY)]
        return MacroNames.of(self._trees.store.data(blob).decode("latin-1") for blob in blobs)


def compare_trees(store: Store, first: str, second: str, macros: Macros) -> Likeness:
    likeness = Likeness.SAME
    for path in store.differences(first, second):
        one = store.leaf(first, path)
        other = store.leaf(second, path)
        if not (one and other) or one[0] != other[0] or one[0] == SYMLINK:
            return Likeness.DIFFERENT
        name = os.fsdecode(path)
        if name.endswith(C_FAMILY):
            names = macros.names
        else:
            names = MacroNames.of([])
        likeness = max(likeness, compare_code(name, store.data(one[1]), store.data(other[1]), names))
    return likeness


def compare_code(path: str, old: bytes, new: bytes, macros: MacroNames) -> Likeness:
    file = PurePosixPath(path)
    first = old.decode("latin-1")
    second = new.decode("latin-1")
    if _DIRECTIVE.findall(first) != _DIRECTIVE.findall(second):
        return Likeness.DIFFERENT
    if file.suffix in C_FAMILY:
        tokens, lines = _c_tokens(first, macros)
        other_tokens, other_lines = _c_tokens(second, macros)
        if tokens != other_tokens:
            return Likeness.DIFFERENT
        if lines == other_lines:
            return Likeness.SAME
        return Likeness.MOVES_LINES
    if file.suffix in (".py", ".pyi"):
        tree = _python_tree(old)
        is_same = tree is not None and tree == _python_tree(new)
    else:
        is_same = _has_same_lines(file, first, second)
    if not is_same:
        return Likeness.DIFFERENT
    if _READS_ITSELF.search(first):
        return Likeness.MOVES_LINES
    return Likeness.SAME


def _c_tokens(text: str, macros: MacroNames) -> tuple[list[str], list[int]]:
    """Return the tokens, and the lines of those that use their line's number.

    Space is a token in the arguments of what may be a macro, as in a macro's body, since `#` could quote it.
    A line's end is a token where it ends a directive.
    """
    tokens: list[str] = []
    lines = []
    line = 1
    is_first = True
    directive = ""
    depth = 0  # of the brackets of such a macro
    is_spaced = False
    is_numbered = False
    for match in _C_TOKEN.finditer(text):
        word = match[0]
        line += word.count("\n")
        if match["splice"] and (is_spaced or text[match.end() : match.end() + 1].isspace()):
            continue  # any other may join two tokens into one
        if word == "\n":
            if directive:
                tokens.append("\n")
            is_first = True
            directive = ""
        if word == "\n" or match["space"]:
            is_spaced = True
            continue
        if is_first and word.startswith("#"):
            tokens.append("\n")
            directive = word
        elif directive == "#":
            directive = word
        if is_spaced and (depth or "define" in directive):
            tokens.append(" ")
        if word == "(" and (depth or (tokens and _may_quote(tokens[-1], macros))):
            depth += 1
        elif word == ")" and depth:
            depth -= 1
        if word in macros.numbering and "define" not in directive:
            is_numbered = True
        if is_numbered:  # to the end of its arguments, as compilers differ in which of a macro's lines they take
            lines.append(line)
            is_numbered = depth > 0 or word in macros.numbering
        tokens.append(word)
        is_first = False
        is_spaced = False
    return tokens, lines


def _may_quote(word: str, macros: MacroNames) -> bool:
    """Whether a name is, or is spelled as, a macro. One from outside the tree is known only by that."""
    return word in macros.quoting or word in macros.numbering or (word.isupper() and word.isidentifier())


def _python_tree(data: bytes) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.dump(ast.parse(data))
    except (SyntaxError, ValueError, RecursionError):
        return None


def _has_same_lines(file: PurePosixPath, first: str, second: str) -> bool:
    is_script = not file.suffix and re.match(r"#!.*\b(ba|da)?sh\b", first)
    language = _LEXERS.get(file.name) or _LEXERS.get(file.suffix)
    if is_script:
        language = "bash"
    if not language or (language == "go" and 'import "C"' in first):  # whose comments are C
        return False
    kept = [_LONG_TEXT, _RUST_DOCUMENTATION if language == "rust" else _TEMPLATE]
    if any(pattern.findall(first) != pattern.findall(second) for pattern in kept):
        return False
    lines = _code_lines(language, first)
    return lines is not None and lines == _code_lines(language, second)


def _code_lines(language: str, text: str) -> list[str] | None:
    """Return the lines without comments and trailing space, and without empty ones that end no other.

    None if Pygments has lost its way.
    """
    from pygments.lexers import get_lexer_by_name  # late, as it is slow to load
    from pygments.token import Comment, Error, String

    parts: list[str] = []
    for _, kind, value in get_lexer_by_name(language).get_tokens_unprocessed(text + "\n"):
        if kind is Error:
            return None
        # In a shell, a `#` inside a word begins no comment.
        is_inside_word = language == "bash" and parts and not parts[-1][-1:].isspace()
        if kind in (Comment, Comment.Single, Comment.Multiline) and not is_inside_word:
            parts.append("\n" if "\n" in value else " ")
        else:
            parts.append(repr(value) if kind[: len(String)] == String else value)
    code = re.sub(r"\\([ \t]*)\n", lambda match: repr(match[0]), "".join(parts))
    return [line.rstrip(" \t") for line in code.split("\n") if line.strip(" \t")]
