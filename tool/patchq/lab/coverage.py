"""What a build with coverage shows of some files: which of them the build reads, and which lines the tests run.

The counts come from the compiler's own gcov, and the files from its dependency files and the build's rules.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchq.build.flags import compilers_in
from patchq.build.workspace import Workspace
from patchq.files import digest_of
from patchq.json_state import read_state, write_state
from patchq.lab.bench import Bench
from patchq.lab.outcome import Cause, Outcome
from patchq.lab.rooms import Variant
from patchq.lab.run import Subject
from patchq.listing import list_folder

# These name what a custom command, CMake itself or a test reads, which no compiler's dependency file does.
_RULES = ("build.ninja", "build.make", "Makefile.cmake", "CTestTestfile.cmake")
_GCOV_LINE = re.compile(r" *(?P<count>[\d#=-]+)\*?: *(?P<line>\d+):(?P<text>.*)")
_FILES_PER_CALL = 200
# CMake's statement in build.ninja that compiles or links, with its variables, and its rule in build.make that compiles.
_NINJA_STEP = re.compile(rb"^build (?P<output>[^\s:$]+): \w+_(?:COMPILER|LINKER)__.*\n(?:  .*\n)*", re.MULTILINE)
_MAKE_OBJECT = re.compile(rb"^\S+\.o:", re.MULTILINE)


@dataclass(frozen=True)
class FileCoverage:
    """Line numbers of one source. A line that is neither run nor idle has no code of its own."""

    run: list[int] = field(default_factory=list)
    idle: list[int] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)  # of functions


@dataclass(frozen=True)
class Coverage:
    files: dict[str, FileCoverage] = field(default_factory=dict)  # those that have any line with code
    unread: list[str] = field(default_factory=list)  # those that the build is known to leave alone
    doubt: str = ""  # why an idle line may have run all the same, or why no line is known


def measure(bench: Bench, variant: Variant, subject: Subject, paths: Collection[str]) -> tuple[Outcome, Coverage]:
    """Run the subject on a bench that builds with coverage, or recall that. Return what it shows of these files."""
    occasion = f"coverage of {digest_of(sorted(paths))}"
    run = bench.recall(variant, subject, occasion)
    stored = read_state(run.log.with_suffix(".coverage"), Coverage) if run else None
    if run and stored:
        return run.outcomes[0], stored
    run = bench.run(variant, subject, occasion)
    if run.outcomes[0].cause is Cause.NOT_BUILT:
        return run.outcomes[0], Coverage(doubt=f"the build fails with coverage (log: {run.log})")
    workspace = bench.rooms.first.workspace
    files = [Path(name) for name in list_folder(workspace.area_root, [workspace.environment.root])]
    coverage = _read_counts(workspace, files, paths)
    if not subject.tests[0]:  # the whole suite. What the build reads is the same for each of its tests
        coverage = replace(coverage, unread=_unread(workspace, files, set(paths) - coverage.files.keys(), run.log))
    if run.passed:
        write_state(run.log.with_suffix(".coverage"), coverage)
        bench.keep([run])
    return run.outcomes[0], coverage


def _read_counts(workspace: Workspace, files: list[Path], paths: Collection[str]) -> Coverage:
    notes = [file for file in files if file.suffix == ".gcno"]
    if not notes:
        return Coverage(doubt="the build gives no coverage, as it does not pass CFLAGS or CXXFLAGS to gcc or clang")
    if not any(file.suffix == ".gcda" for file in files):
        return Coverage(doubt="no program that was built with coverage ran to its end")
    names = re.compile(b"|".join(re.escape(os.fsencode(Path(path).name)) for path in paths))
    wanted = [file for file in notes if names.search(file.read_bytes())]
    for program in _gcov_programs(workspace):
        output = _run_gcov(workspace, program, wanted)
        if output is not None:
            found = parse_gcov(output, workspace.source.path)
            return Coverage({path: lines for path, lines in found.items() if path in paths})
    return Coverage(doubt="no gcov or llvm-cov was found that reads this compiler's counts")


def _gcov_programs(workspace: Workspace) -> Iterator[list[str]]:
    """Yield the programs that may read the counts. The one that lies beside a compiler is of its version."""
    env = workspace.variables()
    for compiler in compilers_in(env, workspace.defines()).values():
        path = Path(compiler).resolve()
        gcov = path.with_name(re.sub(r"gcc|g\+\+", "gcov", path.name))
        if gcov != path and gcov.exists():
            yield [str(gcov)]
        if path.with_name("llvm-cov").exists():
            yield [str(path.with_name("llvm-cov")), "gcov"]
    for command in (["gcov"], ["llvm-cov", "gcov"]):
        if shutil.which(command[0], path=env["PATH"]):
            yield command


def _run_gcov(workspace: Workspace, program: list[str], notes: list[Path]) -> str | None:
    """Return gcov's listing of the tree's sources, or None if it cannot read these files."""
    source = workspace.source.path
    options = ["--stdout", "--branch-probabilities", "--relative-only", f"--source-prefix={source}"]
    env = workspace.variables() | {"LC_ALL": "C"}
    listings = []
    for start in range(0, len(notes), _FILES_PER_CALL):
        command = [*program, *options, *map(str, notes[start : start + _FILES_PER_CALL])]
        result = subprocess.run(command, cwd=source, env=env, stdin=subprocess.DEVNULL, capture_output=True)
        # Both programs go on past a file that is of another version or damaged, and would show its lines as idle.
        if result.returncode or re.search(rb"prefer|Invalid|mismatch|corrupt|Unexpected", result.stderr):
            return None
        listings.append(os.fsdecode(result.stdout))
    return "\n".join(listings)


def parse_gcov(listing: str, source: Path) -> dict[str, FileCoverage]:
    """Read gcov's annotated sources. A line has run if it did in any object, or in any instance of a template."""
    found: dict[str, FileCoverage] = {}
    lines = FileCoverage()
    begins_function = False
    for row in listing.split("\n"):
        match = _GCOV_LINE.match(row)
        if not match:
            begins_function = begins_function or row.startswith("function ")
            continue
        number = int(match["line"])
        if number == 0:
            if match["text"].startswith("Source:"):
                path = os.path.relpath((source / match["text"].removeprefix("Source:")).resolve(), source)
                lines = found.setdefault(path, FileCoverage())
            continue
        if begins_function:
            lines.starts.append(number)
            begins_function = False
        if match["count"].strip("#=0") == "":
            lines.idle.append(number)
        elif match["count"] != "-":
            lines.run.append(number)
    return {
        path: FileCoverage(sorted({*own.run}), sorted({*own.idle} - {*own.run}), sorted({*own.starts}))
        for path, own in found.items()
        if own.run or own.idle
    }


def _unread(workspace: Workspace, files: list[Path], paths: set[str], log: Path) -> list[str]:
    """Return those of the paths that no dependency file, rule or log names. None, if there is no dependency file."""
    dependencies = [file.read_bytes() for file in files if _is_dependency_file(workspace, file)]
    for database in (file for file in files if file.name == ".ninja_deps"):  # ninja moves the dependency files there
        ninja = shutil.which("ninja", path=workspace.variables()["PATH"])
        if not ninja:
            return []
        result = subprocess.run([ninja, "-t", "deps"], cwd=database.parent, capture_output=True)
        if result.returncode:
            return []
        dependencies.append(result.stdout)
    if not paths or not any(dependencies):
        return []
    rules = [_rules_in_use(file) for file in files if file.name in _RULES and file.is_file()]
    texts = [*dependencies, *rules, *(file.read_bytes() for file in (workspace.log, log) if file.exists())]
    source = workspace.source.path
    tree = [str(file.relative_to(source)) for file in files if file.is_relative_to(source)]
    return sorted(paths - named_in(os.fsdecode(b"\n".join(texts)), paths, tree, source.name))


def _rules_in_use(file: Path) -> bytes:
    """Return a file of CMake's rules, without those of the programs and libraries that the build has passed over."""

    def if_made(step: re.Match[bytes]) -> bytes:
        return step[0] if (file.parent / os.fsdecode(step["output"])).exists() else b""

    text = file.read_bytes()
    if file.name == "build.ninja":
        return _NINJA_STEP.sub(if_made, text)
    if file.name == "build.make" and _MAKE_OBJECT.search(text) and not any(file.parent.rglob("*.o")):
        return b""
    return text


def _is_dependency_file(workspace: Workspace, file: Path) -> bool:
    """Whether the compiler wrote the file. One that the tree came with is a source in the language D."""
    is_made = file.is_relative_to(workspace.build_dir) or file.with_suffix(".gcno").exists()
    return file.suffix == ".d" and is_made and file.is_file()


def named_in(text: str, paths: Collection[str], tree: Collection[str], top: str) -> set[str]:
    """Return the paths that the text may name. `top` is the name of the tree's folder.

    A file's own name is enough, as the build may use a copy or a link. But where the tree has several files of one
    name, the folder in front of it decides.
    """

    def tail(path: str) -> tuple[str, str]:
        *_, folder, name = f"{top}/{path}".split("/")
        return folder, name

    names = "|".join({re.escape(tail(path)[1]) for path in paths})
    plain = text.replace("\\ ", " ").replace("$ ", " ")  # as make and ninja write a space
    mentions = set()
    for match in re.finditer(rf"(?<![\w.-])(?:{names})(?![\w-])", plain):
        before = plain[max(0, match.start() - 256) : match.start()]
        mentions.add((before[:-1].rpartition("/")[2] if before.endswith("/") else "", match[0]))
    unexplained = {name for _, name in mentions - set(map(tail, tree))}
    return {path for path in paths if tail(path) in mentions or tail(path)[1] in unexplained}
