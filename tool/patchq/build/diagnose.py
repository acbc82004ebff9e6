"""Read a failed build's log: pick out the error, and name the patches that touch the file it is in."""

import os
import re
import shutil
from pathlib import Path

from patchq.build.workspace import Workspace
from patchq.errors import BuildError, MachineError, PatchqError, listing
from patchq.process import log_lines

_ERROR = re.compile(r"\berror\b.*:|^CMake Error|undefined reference|^Undefined symbols", re.IGNORECASE)
_END = re.compile(r"^\[ *\d+(/\d+|%)\]|^ninja: |^g?make(\[\d+\])?: |^-- |^\*\*\* |^FAILED: ")
_LEAD_IN = re.compile(r"^In file included from |^ +from |: (In |At )|: +required from |\bin function\b")
# FILE:LINE from gcc, clang and CMake, FILE(LINE) from nvcc, FILE:(SECTION) from the linker.
_LOCATION = re.compile(r"^(?:In file included from | +from |CMake Error at )?(\S.*?)(?::\d+|\(\d+\)|:\()")
_QUOTED_SOURCE = re.compile(r" *\d+ \| ")
_DISK_IS_FULL = "No space left on device"
_MACHINE_LACKS = {
    r"No CMAKE_\w+_COMPILER could be found|Could not find (the )?compiler|is not a full path( to an existing| and was)"
    r"|CMAKE_\w+_COMPILER not set": "no working compiler was found",
    r"Could NOT find Python.*Development|Python\.h: No such file": "Python's development headers are not installed",
    _DISK_IS_FULL: "the disk is full",
    r"Killed signal terminated program|unable to execute command: Killed|died due to signal 9": (
        "the compiler was killed, probably for lack of memory (try fewer --jobs)"
    ),
    r"virtual memory exhausted|out of memory allocating|LLVM ERROR: out of memory": "out of memory (try fewer --jobs)",
    r"unsupported (GNU|clang) version": "nvcc does not support this machine's C++ compiler",
    r"Unsupported gpu architecture": "this nvcc cannot compile for that GPU architecture",
    r"is not able to compile a simple test program|compiler identification source file \S+ failed": (
        "the compiler fails on CMake's own test program, with this machine's headers and the flags that it is given"
    ),
    r"unable to find a build program corresponding to": "neither make nor ninja is installed",
    r"ccache: error: |sccache: error: ": "the compiler cache does not work",
}


def diagnose(workspace: Workspace) -> PatchqError:
    lines = [line for line in log_lines(workspace.log) if not line.startswith("$ ")]
    excerpt = _excerpt(lines)
    detail = listing((line[:400] for line in excerpt), 40)
    log = f"The whole log is {workspace.log}."
    said = [line for line in lines if not _QUOTED_SOURCE.match(line)]
    unwrapped = " ".join(" ".join(said).split())  # CMake folds its messages
    for pattern, cause in _MACHINE_LACKS.items():
        found = re.search(pattern, unwrapped)
        if found and not _is_in_a_source(workspace, found[0], excerpt):
            return MachineError(f"cannot build: {cause}", detail=detail, hint=f"Mend that, then build again. {log}")
    blame = _blame(workspace, excerpt)
    hint = f"Correct the source or the patch, then run `patchq build`. {log}"
    return BuildError("the build failed:", detail=f"{detail}\n\n{blame}".rstrip(), hint=hint)


def error_lines(lines: list[str]) -> list[str]:
    """Return those of a diagnosis' lines that state an error, or else the last."""
    said = [line.strip() for line in lines if line.strip() and not _QUOTED_SOURCE.match(line)]
    return [line for line in said if _ERROR.search(line)] or said[-1:]


def _is_in_a_source(workspace: Workspace, words: str, excerpt: list[str]) -> bool:
    """Whether a patch, or a file with an error, has these words. The log may then quote them, as of an `#error`."""
    if words == _DISK_IS_FULL and shutil.disk_usage(workspace.build_dir).free < 1 << 24:
        return False
    names = {match[1] for line in excerpt if (match := _LOCATION.match(line))}
    files = [workspace.source.path / path for name in names for path in _source_paths(workspace, name, {})]
    texts = [*(patch.data for patch in workspace.source.patches), *(f.read_bytes() for f in files if f.is_file())]
    return any(words.encode() in text for text in texts)


def _excerpt(lines: list[str]) -> list[str]:
    """Return each error with the lines around it, or the end of the log if none is recognised."""
    excerpt: list[str] = []
    lead_in: list[str] = []
    inside = False
    for line in lines:
        if _END.match(line):
            inside, lead_in = False, []
        elif inside or _ERROR.search(line):
            excerpt += [*lead_in, line]
            inside, lead_in = True, []
        else:
            lead_in = [*lead_in, line] if _LEAD_IN.search(line) else []
    return excerpt or lines[-20:]


def _blame(workspace: Workspace, excerpt: list[str]) -> str:
    touching: dict[str, list[str]] = {}
    for file in workspace.source.patches:
        for path in map(os.fsdecode, file.possible_paths):
            touching.setdefault(path, []).append(file.file)
    notes = {}
    for line in excerpt:
        for path in _source_paths(workspace, match[1], touching) if (match := _LOCATION.match(line)) else ():
            if path in touching:
                notes[path] = f"Patches that touch {path}:\n" + "\n".join(f"  {file}" for file in touching[path])
            elif _ERROR.search(line):
                notes[path] = f"No patch touches {path}."
    edits = ["The work tree has edits that are in no patch."] if workspace.source.dirty else []
    return "\n".join([*notes.values(), *edits])


def _source_paths(workspace: Workspace, name: str, touched: dict[str, list[str]]) -> list[str]:
    """Return the tree's paths that a tool may mean by a name: one from its own folder, or the linker's base name."""
    root = workspace.source.path
    for folder in (workspace.build_dir, workspace.project.root, root):
        if (path := (folder / name).resolve()).is_relative_to(root) and os.path.exists(path):  # noqa: PTH110
            return [path.relative_to(root).as_posix()]
    tail = "/".join(part for part in Path(name).parts if part != "..")
    return [path for path in touched if f"/{path}".endswith(f"/{tail}") or tail.endswith(f"/{path}")]
