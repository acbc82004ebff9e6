"""Every failure that a user can cause, each with its exit code."""

import shlex
from collections.abc import Iterable


class PatchqError(Exception):
    """A cause, optional lines of evidence, and what to do next."""

    exit_code = 1

    def __init__(self, message: str, *, detail: str = "", hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.detail = detail
        self.hint = hint


class PatchError(PatchqError):
    """A patch file is malformed or does not apply. `remedy` says how to mend it, where more is known than where."""

    def __init__(self, file: str, line: int, cause: str, *, detail: str = "", remedy: str = "") -> None:
        hint = ""
        if remedy:
            hint = f"{remedy} Then run the command again."
        hint = hint or f"Correct {file}, then run `patchq apply`. The work tree is unchanged."
        super().__init__(f"{file}:{line}: {cause}", detail=detail, hint=hint)
        self.file = file
        self.line = line
        self.cause = cause
        self.remedy = remedy


class HunkError(PatchError):
    """A hunk does not apply. `fuzz` is how many lines of context it would have to lose at each end, or 0.

    With `has_id`, an `index` line names the file that it was made for.
    """

    def __init__(self, file: str, line: int, cause: str, *, detail: str, fuzz: int, has_id: bool) -> None:
        super().__init__(file, line, cause, detail=detail)
        self.fuzz = fuzz
        name = shlex.quote(file)
        self.ways_out = f"`patchq edit {name}` opens it as a conflict."
        if fuzz:
            self.ways_out = f"`patchq refresh {name} --fuzz {fuzz}` places it with less context, and {self.ways_out}"
        if has_id:
            self.ways_out = f"`patchq refresh {name}` tries a three-way merge.\n{self.ways_out}"
        self.hint = f"{self.ways_out}\nOr correct {file}, then run `patchq apply`. The work tree is unchanged."


class EmptyPatchError(PatchError):
    """A patch file holds no diff."""


class SeriesFileError(PatchError):
    """The `series` file and the patch folder disagree."""


class SeriesTooLargeError(PatchError):
    """The series as a whole is past a limit, so no patch of it is read."""


class ConflictError(PatchqError):
    """A conflict waits to be resolved, or would arise."""


class BuildError(PatchqError):
    """The patched source does not build."""


class UsageError(PatchqError):
    """The command line or patchq.toml is wrong."""

    exit_code = 2


class DamagedStateError(UsageError):
    """A file that patchq stored cannot be read back."""


class MachineError(PatchqError):
    """The machine lacks a tool, a source or disk space."""

    exit_code = 3


class WouldLoseWorkError(PatchqError):
    """Going on would overwrite something that exists nowhere else."""

    exit_code = 4


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a hint that names the nearest choice, or lists them all when none is near."""
    import difflib

    names = list(choices)
    near = difflib.get_close_matches(word, names, n=1)
    if near:
        return f"Did you mean `{near[0]}`?"
    if names:
        return f"Choose from: {', '.join(names)}."
    return "There is none to choose from."


def listing(lines: Iterable[str], limit: int = 20) -> str:
    """Return the first lines of a list that may be long."""
    lines = list(lines)
    rest = []
    if len(lines) > limit:
        rest = [f"... and {len(lines) - limit} more"]
    return "\n".join(lines[:limit] + rest)
