"""patchq and the usual script, in turn, each in a copy of this project. scripts/benchmarks/build runs this."""

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parents[2]
PATCH, TEST = "patches/0003-sampling-rows.patch", "tests/patches/test_sampling_rows.py"
HUNKS = "0032"  # a patch with four hunks in one source file
SOURCE, TARGET = "third_party/llama.cpp", ".patchq/targets/cpu"


class Copy:
    """The script's copy has the same layout as patchq's, and uses the same build tools."""

    def __init__(self, folder: Path, ccache: bool) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        for name in ("patches", "bindings", "tests"):
            shutil.copytree(ROOT / name, folder / name)
        for name in ("patchq.toml", "pyproject.toml"):
            shutil.copy(ROOT / name, folder)
        launchers = {f"CMAKE_{language}_COMPILER_LAUNCHER": "ccache" for language in ("C", "CXX")}
        # Naming no launcher is not enough, as ggml's CMake looks for ccache by itself.
        cache = launchers | {"CCACHE_BASEDIR": str(folder)} if ccache else {"CCACHE_DISABLE": "1"}
        self.folder, self.env = folder, os.environ | cache
        self.env["CMAKE_BUILD_PARALLEL_LEVEL"] = str(os.cpu_count())

    def run(self, *command: str | Path) -> str:
        result = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True)
        if result.returncode:
            sys.exit(f"{command} failed in {self.folder}:\n{result.stdout}{result.stderr}")
        return result.stdout

    def git(self, *args: str | Path) -> str:
        return self.run("git", "-C", SOURCE, "-c", "user.name=Benchmark", "-c", "user.email=a@example.com", *args)

    def edit(self, mark: int) -> None:
        """One more term in the condition that the patch adds, so that no compiler cache has seen the file."""
        before, condition, after = (ROOT / PATCH).read_bytes().rpartition(b"sampling.sampled.has_data()")
        if not condition:
            sys.exit(f"{PATCH} no longer has the line to edit")
        (self.folder / PATCH).write_bytes(before + condition + b" && %d > 0" % mark + after)


class Script:
    """Its build folder lies outside the work tree, so `git clean` spares it."""

    def __init__(self, copy: Copy, tools: Path) -> None:
        self.copy, self.python = copy, tools / "python"
        copy.run("patchq", "apply")
        self.defines = json.loads(copy.run("patchq", "build", "--dry-run", "--json"))["defines"]
        copy.env |= {"PATH": f"{tools}{os.pathsep}{copy.env['PATH']}", "PATCHQ_SOURCE": str(copy.folder / SOURCE)}
        self.build_dir = copy.folder / TARGET / "build"

    def cmake(self) -> None:
        defines = [f"-D{name}={value}" for name, value in self.defines.items()]
        defines += ["-DCMAKE_BUILD_TYPE=Release", f"-DPython_EXECUTABLE={self.python}"]
        self.copy.run("cmake", "-GNinja", "-S", "bindings", "-B", self.build_dir, *defines)
        self.copy.run("cmake", "--build", self.build_dir, "--target", "engine")

    def to_tested_wheel(self) -> None:
        copy = self.copy
        copy.git("reset", "--hard", "upstream")
        copy.git("clean", "-fdx")
        copy.git("am", "--3way", *sorted(copy.folder.glob("patches/*")))
        settings = [f"-Cbuild-dir={self.build_dir}", *(f"-Ccmake.define.{k}={v}" for k, v in self.defines.items())]
        copy.run(self.python, "-m", "build", "--wheel", "-nx", "--outdir=dist", *settings, "bindings")
        [wheel] = copy.folder.glob("dist/*.whl")
        install = ["install", "--force-reinstall", "--no-deps", "--no-index"]
        copy.run(sys.executable, "-m", "pip", "--python", self.python, *install, wheel)
        copy.run(*shlex.split(tomllib.loads((ROOT / "patchq.toml").read_text())["test"]["command"].format(tests=TEST)))

    def repair(self) -> None:
        """What makes its wheel fit to hand out, as patchq's is."""
        self.copy.run("auditwheel", "repair", "--wheel-dir=repaired", *self.copy.folder.glob("dist/*.whl"))


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def compiled_since(build_dir: Path, last_rows: set[str]) -> float:
    """Return the seconds of ninja's last run, from the rows that its log has gained, and add those to `last_rows`."""
    rows = set((build_dir / ".ninja_log").read_text().splitlines()[1:]) - last_rows
    last_rows |= rows
    return max((int(row.split("\t")[1]) for row in rows), default=0) / 1000


def quick_test(copy: Copy) -> tuple[float, float]:
    """Return the seconds of `patchq test --quick`, and those of them that are not compiling, linking or the test."""
    build_dir, rows = copy.folder / TARGET / "build", set[str]()
    compiled_since(build_dir, rows)
    started = time.perf_counter()
    [patch] = json.loads(copy.run("patchq", "test", "3", "--quick", "--json"))["patches"]
    seconds = time.perf_counter() - started
    return seconds, seconds - compiled_since(build_dir, rows) - patch["seconds"]


def hunk_overheads(copy: Copy) -> list[float]:
    """Return the same for each hunk of one patch. A trial lasts from its line on stderr to the next test's."""
    build_dir, rows = copy.folder / ".patchq/proofs/cpu" / TARGET / "build", set[str]()
    command = ["patchq", "check", "--prove", "--hunks", HUNKS, "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    trials, started, line_number = {}, 0.0, ""
    with subprocess.Popen(command, cwd=copy.folder, env=copy.env, text=True, **pipes) as process:
        for line in (line for line in process.stderr if line.startswith("Testing")):
            compiled = compiled_since(build_dir, rows) if (build_dir / ".ninja_log").exists() else 0
            trials[line_number] = time.perf_counter() - started - compiled
            started, line_number = time.perf_counter(), line.partition("at line ")[2].strip()
        [patch] = json.load(process.stdout)["patches"]
    return [trials[str(hunk["line"])] - hunk["runs"][0]["seconds"] for hunk in patch["hunks"] if hunk["runs"]]


def row(work: str, ours: float, theirs: float | None = None) -> None:
    print(f"{work:44}{ours:8.2f} s" + (f"{theirs:8.2f} s{ours / theirs:7.2f}x" if theirs else ""), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ccache", action="store_true", help="both use ccache, and first builds are not compared")
    parser.add_argument("--rounds", type=int, default=3, help="edits, of which the median counts")
    args = parser.parse_args()
    work = ROOT / ".patchq/benchmark-build"
    ours, theirs = Copy(work / "patchq", args.ccache), Copy(work / "script", args.ccache)
    print(f"{'':44}{'patchq':>10}{'script':>10}")

    ours.run("patchq", "apply")
    first = timed(lambda: ours.run("patchq", "build"))
    ours.run("patchq", "test", "3")
    script = Script(theirs, ours.folder / TARGET / "env/bin")
    plain = timed(script.cmake)
    if not args.ccache:
        row("a first build, against plain CMake", first, plain)
    row("build with nothing to do", statistics.median(timed(lambda: ours.run("patchq", "build")) for _ in range(9)))

    script.to_tested_wheel()  # untimed: the wheel's backend configures CMake a little differently
    times = []
    for _ in range(args.rounds):
        mark = time.time_ns()
        ours.edit(mark)
        theirs.edit(mark + 1)
        times.append(
            (timed(lambda: ours.run("patchq", "test", "3")), timed(script.to_tested_wheel), timed(script.repair))
        )
    loop, their_loop, repair = map(statistics.median, zip(*times, strict=True))
    row("an edited patch to a tested wheel", loop, their_loop + repair)
    row("the same, if the script skips auditwheel", loop, their_loop)

    ours.run("patchq", "test", "3", "--quick")
    quick = []
    for _ in range(args.rounds):
        ours.edit(time.time_ns())
        quick.append(quick_test(ours))
    verdict, overhead = map(statistics.median, zip(*quick, strict=True))
    row("an edited patch to its verdict, --quick", verdict, their_loop)
    row("of that, not compiling, linking or testing", overhead)
    if args.ccache:
        row("the same of a hunk's trial", statistics.median(hunk_overheads(ours)))

    ours.edit(mark + 1)
    if json.loads(ours.run("patchq", "apply", "--json"))["tree"] != theirs.git("rev-parse", "HEAD^{tree}").strip():
        sys.exit("patchq and the script give different trees")


if __name__ == "__main__":
    main()
