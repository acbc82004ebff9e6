"""patchq and the usual script, in turn, each in a copy of this project. scripts/benchmark-build runs this."""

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

ROOT = Path(__file__).parents[1]
PATCH, TEST = "patches/0002-sampling-rows.patch", "tests/patches/test_sampling_rows.py"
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
    ours.run("patchq", "test", "2")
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
            (timed(lambda: ours.run("patchq", "test", "2")), timed(script.to_tested_wheel), timed(script.repair))
        )
    loop, their_loop, repair = map(statistics.median, zip(*times, strict=True))
    row("an edited patch to a tested wheel", loop, their_loop + repair)
    row("the same, if the script skips auditwheel", loop, their_loop)

    ours.edit(mark + 1)
    if json.loads(ours.run("patchq", "apply", "--json"))["tree"] != theirs.git("rev-parse", "HEAD^{tree}").strip():
        sys.exit("patchq and the script give different trees")


if __name__ == "__main__":
    main()
