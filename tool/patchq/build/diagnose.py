"""Read a failed build's log: pick out the error, and name the patches that touch the file it is in."""

import os
import re
import shutil
from pathlib import Path

from patchq.build.workspace import Workspace
from patchq.errors import BuildError, MachineError, PatchqError, listing
from patchq.files import content_of
from patchq.process import log_lines

_ERROR = re.compile(r"\berror\b.*:|^CMake Error|undefined reference|^Undefined symbols", re.IGNORECASE)
_END = re.compile(r"^\[ *\d+(/\d+|%)\]|^ninja: |^g?make(\[\d+\])?: |^-- |^\*\*\* |^FAILED: ")
_LEAD_IN = re.compile(r"^In file included from |^ +from |: (In |At )|: +required from |\bin function\b")
# FILE:LINE from gcc, clang and CMake, FILE(LINE) from nvcc, FILE:(SECTION) from the linker.
_LOCATION = re.compile(
    r"^(?:In file included from | +from |(?P<cmake>CMake [\w ()]+? at ))?(?P<name>\S.*?)(?::\d+|\(\d+\)|:\()"
)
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
    hint = f"Correct the error, then run `patchq build`. {log}"
    return BuildError("the build failed:", detail=f"{detail}\n\n{blame}".rstrip(), hint=hint)


def error_lines(lines: list[str]) -> list[str]:
    """Return those of a diagnosis' lines that state an error, or else the last."""
    said = [line.strip() for line in lines if line.strip() and not _QUOTED_SOURCE.match(line)]
    return [line for line in said if _ERROR.search(line)] or said[-1:]


def _is_in_a_source(workspace: Workspace, words: str, excerpt: list[str]) -> bool:
    """Whether a patch, or a file with an error, has these words. The log may then quote them, as of an `#error`."""
    if words == _DISK_IS_FULL and shutil.disk_usage(workspace.build_dir).free < 1 << 24:
        return False
    files = {workspace.source.path / path for line in excerpt for path in _source_paths(workspace, line, {})}
    texts = [*(patch.data for patch in workspace.source.patches), *(file.read_bytes() for file in files)]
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
        paths = _source_paths(workspace, line, touching)
        for path in paths:
            if path in touching:
                notes[path] = f"Patches that touch {path}:\n" + "\n".join(f"  {file}" for file in touching[path])
            elif _ERROR.search(line):
                notes[path] = f"No patch touches {path}."
        files = _files_named(workspace, line)
        if _ERROR.search(line) and not paths and len(files) == 1:
            notes[str(files[0])] = f"{files[0]} is not a file of the patched source."
    edits = ["The work tree has edits that are in no patch."] if workspace.source.dirty else []
    return "\n".join([*notes.values(), *edits])


def _files_named(workspace: Workspace, line: str) -> list[Path]:
    """Return each file that the line may be about. A relative name is from the tool's own folder."""
    location = _LOCATION.match(line)
    if not location:
        return []
    folders = [workspace.build_dir, workspace.project.root, workspace.source.path]
    if location["cmake"]:  # it names files from the top of its project, wherever it runs
        cache = os.fsdecode(content_of(workspace.build_dir / "CMakeCache.txt") or b"")
        tops = re.findall(r"^CMAKE_HOME_DIRECTORY:INTERNAL=(.+)", cache, re.MULTILINE)
        folders = [Path(top) for top in tops] or folders
    files = [folder / location["name"] for folder in folders]
    return sorted({file.resolve() for file in files if os.path.isfile(file)})  # noqa: PTH113 (a name may be too long)


def _source_paths(workspace: Workspace, line: str, touched: dict[str, list[str]]) -> list[str]:
    """Return the tree's paths that the line is about, or none if it may as well be about another file."""
    location = _LOCATION.match(line)
    if not location:
        return []
    root = workspace.source.path
    tail = "/".join(part for part in Path(location["name"]).parts if part != "..")
    alike = [path for path in touched if f"/{path}".endswith(f"/{tail}") or tail.endswith(f"/{path}")]
    files = _files_named(workspace, line)
    if not files:  # such as the linker's base name
        return alike
    paths = [file.relative_to(root).as_posix() for file in files if file.is_relative_to(root)] or alike
    # A build may compile a copy of the tree.
    contents = {file.read_bytes() for file in files}
    return [path for path in paths if (root / path).is_file() and contents == {(root / path).read_bytes()}]
