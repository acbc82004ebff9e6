"""Verdicts without a wheel to hand out, and with `build.incremental` without the build backend."""

import shutil

import pytest

from support.gate import Gated, message
from support.queue import write

NAMES = "abcdefg"
SOURCES = {f"{name}.c": f'#include "all.h"\nint {name}(void) {{ return 0; }}\n' for name in NAMES}
SOURCES |= {"all.h": "#define ONE 0\n", "VERSION": "1"}
PROJECT = {
    "pyproject.toml": """
        [build-system]
        requires = ["scikit-build-core"]
        build-backend = "scikit_build_core.build"
        [project]
        name = "demo"
        version = "1"
    """,
    "demo/__init__.py": "import ctypes\nlib = ctypes.CDLL(__path__[0] + '/libdemo.so')\n",
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(demo C)
        file(GLOB sources "$ENV{PATCHQ_SOURCE}/*.c")
        file(READ "$ENV{PATCHQ_SOURCE}/VERSION" version)
        file(WRITE "${CMAKE_BINARY_DIR}/version.c" "int version(void) { return ${version}; }")
        add_library(demo SHARED ${sources} "${CMAKE_BINARY_DIR}/version.c")
        set_target_properties(demo PROPERTIES SUFFIX .so)
        install(TARGETS demo DESTINATION demo)
    """,
}
TABLES = '[build]\nproject = "py"\nincremental = {}\n[test]\ncommand = "python -P -c \'import demo; assert {{tests}}\'"'


def returning(name, value):
    return {f"{name}.c": SOURCES[f"{name}.c"].replace("0", value)}


@pytest.fixture
def queue(tmp_path):
    queue = Gated(tmp_path, files=SOURCES)
    write(queue.root / "py", PROJECT)
    queue.configure(TABLES.format("true"))
    return queue


def test_a_quick_test_follows_each_edit_and_makes_no_wheel(queue):
    def run(*args, code=0):
        queue.run("test", *args, code=code)
        return "-m build" in (queue.root / ".patchq/targets/cpu/build.log").read_text()

    queue.add("1-a", returning("a", "1"), message("Test: demo.lib.a() == demo.lib.version()"))
    assert run("--quick") and not (queue.root / "dist").exists()
    write(queue.worktree, returning("a", "2"))
    assert not run("--quick", code=1)
    write(queue.worktree, returning("a", "oops"))
    assert "oops" in queue.run("test", "--quick", code=1).stderr
    write(queue.worktree, returning("a", "2") | {"VERSION": "2"})  # which CMake reads as it configures
    assert run("--quick")

    assert run() and len(list((queue.root / "dist").glob("*.whl"))) == 1
    write(queue.worktree, returning("a", "3"))
    run("--quick", code=1)
    write(queue.worktree, returning("a", "2"))
    queue.run("test")  # whose wheel is the one in dist/ again, and must be installed again
    write(queue.root / "py", {"demo/__init__.py": None, "demo/other.py": ""})
    run("--quick", code=1)


@pytest.mark.parametrize("incremental", ["true", pytest.param("false", marks=pytest.mark.slow)])
def test_verdicts_are_the_known_ones(queue, incremental):
    queue.configure(TABLES.format(incremental))
    expected = {}
    for number, name in enumerate(NAMES[:-1], 1):
        expected[name] = "vacuous" if name in "be" else "proven"
        test = f"demo.lib.{name}() {'>= 0' if expected[name] == 'vacuous' else '== 1'}"
        queue.add(f"{number}-{name}", returning(name, "1"), message(f"Test: {test}"))
    header = {"all.h": "#define TWO 2\n"} | returning("g", "TWO")
    queue.add("7-header", header, message("Test: demo.lib.g() == 2"))
    queue.add("8-version", {"VERSION": "2"}, message("Test: demo.lib.version() == 2"))

    patches = queue.prove("--hunks", "--jobs=2", code=1)
    assert {name: patch["verdict"] for name, patch in patches.items()} == expected | {
        "header": "proven",
        "version": "proven",
    }
    assert [hunk["verdict"] for hunk in patches["header"]["hunks"]] == ["needed to build", "tested"]
    has_second_room = incremental == "true" and shutil.which("ccache") is not None
    assert (queue.root / ".patchq/proofs-2").exists() == has_second_room
