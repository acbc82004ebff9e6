"""Proofs with real builds: CMake and ctest, and a wheel."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from patchq.build.flags import coverage_flags, without_cache_shortcuts
from support.gate import Gated, message
from support.queue import Executable, snapshot, write

CMAKE = """\
cmake_minimum_required(VERSION 3.21)
project(demo C)
option(GUARD "" OFF)
add_library(demo a.c b.c)
add_library(subdemo c.c)
target_compile_definitions(subdemo PRIVATE GUARD=$<BOOL:${GUARD}>)
target_link_libraries(demo subdemo)
enable_testing()
add_subdirectory(tests)
"""
SOURCES = {
    "CMakeLists.txt": CMAKE,
    "tests/CMakeLists.txt": "",
    "size.h": "#define SIZE 1\n",
    "a.c": '#include "size.h"\nint a(void) { return 0; }\nint size(void) { return SIZE; }\n',
    "b.c": '#include "size.h"\nint b(void) { return *(volatile int *)0; }\n',
    "c.c": "int guard(void) { return GUARD; }\n",
}
BUILD = 'cmake -S "$PATCHQ_SOURCE" -B "$PATCHQ_BUILD" && cmake --build "$PATCHQ_BUILD"'
CTEST = """
[build]
command = "bash -o pipefail build.sh"
[test]
command = "ctest --test-dir {build} --output-junit {junit} -R ^{tests}$"
"""


@pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")
def test_patches_that_carry_their_ctest_tests_are_proven_with_few_compiles(tmp_path):
    queue, listed = Gated(tmp_path, files=SOURCES), ""
    write(queue.root, {"build.sh": BUILD})
    write(tmp_path, {"cc": Executable(f'#!/bin/sh\necho "$@" >> {tmp_path}/compiled\nexec cc "$@"\n'.encode())})
    env = {"CC": str(tmp_path / "cc"), "CCACHE_DIR": str(tmp_path / "ccache")}
    changes = {
        "size": ("size.h", "SIZE 1", "SIZE 2", 2),
        "a": ("a.c", "return 0", "return 1", 1),
        "b": ("b.c", "*(volatile int *)0", "1", 1),
        "guard": ("CMakeLists.txt", '"" OFF', '"" ON', 1),
    }
    for number, (name, (file, old, new, value)) in enumerate(changes.items()):
        listed += f"add_executable({name} test_{name}.c)\ntarget_link_libraries({name} demo)\nadd_test({name} {name})\n"
        test = {f"tests/test_{name}.c": f"int {name}(void);\nint main(void) {{ return {name}() != {value}; }}\n"}
        files = test | {file: SOURCES[file].replace(old, new), "tests/CMakeLists.txt": listed}
        queue.add(f"{number}-{name}", files, message(f"Test: {name}"))

    queue.configure(CTEST + 'keep = ["tests/**"]')
    found = queue.prove(env=env)
    assert {name: patch["verdict"] for name, patch in found.items()} == dict.fromkeys(changes, "proven")
    assert found["b"]["reason"] == "without it: 1 of 1 failed, first b, with a crash"
    compiled = re.findall(r"(?:^| )-c .*/(\w)\.c$", (tmp_path / "compiled").read_text(), re.M)
    # The whole series, each source without its patch, and the one that uses the header's constant.
    assert sorted(compiled) == sorted("abc" + "abc" + "a")

    queue.configure(CTEST)
    assert queue.prove("guard", code=1)["guard"]["reason"] == "without it, no test was collected"


@pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")
def test_ccache_serves_a_build_with_coverage_and_a_debug_build_in_another_folder(tmp_path):
    def compile_in(name, env, *flags):
        write(tmp_path / name, {"c.c": "int c(void) { return 0; }\n"})
        subprocess.run(["ccache", "gcc", *flags, "-c", "c.c"], cwd=tmp_path / name, env=env, check=True)
        return "cache_hit" in (tmp_path / "results").read_text().rpartition("#")[2]

    env = os.environ | {"CCACHE_DIR": str(tmp_path / "ccache"), "CCACHE_STATSLOG": str(tmp_path / "results")}
    env = without_cache_shortcuts(env | {"CC": "gcc"}, tmp_path)
    assert [compile_in(name, env, "-g") for name in ("one", "two")] == [False, True]
    flags = coverage_flags(env, {})["CFLAGS"].split()
    assert [compile_in("one", env, *flags) for _ in range(2)] == [False, True]
    assert b"__gcov_init" in (tmp_path / "one/c.o").read_bytes()
    driver = subprocess.run(["gcc", "-###", *flags, "-c", "c.c"], cwd=tmp_path / "one", capture_output=True)
    assert b"atomic" in driver.stderr


PROJECT = {
    "py/CMakeLists.txt": """
cmake_minimum_required(VERSION 3.20)
project(demo C)
add_library(demo SHARED "$ENV{PATCHQ_SOURCE}/src/a.c")
install(TARGETS demo DESTINATION demo)
""",
    "py/pyproject.toml": """
build-system = { requires = ["scikit-build-core"], build-backend = "scikit_build_core.build" }
project = { name = "demo", version = "1" }
""",
    "read_a.py": """
import ctypes, glob, sysconfig
library = ctypes.CDLL(glob.glob(sysconfig.get_path("platlib") + "/demo/libdemo.*")[0])
assert ctypes.c_int.in_dll(library, "a").value == 1
""",
}


def test_a_wheel_is_proven_apart_from_the_users(tmp_path):
    queue = Gated(tmp_path)
    write(queue.root, PROJECT | {"dist/demo-1+cpu.b0123456789a-py3-none-any.whl": "the user's"})
    queue.configure('[build]\nproject = "py"\n[test]\ncommand = "python {tests}"')
    queue.add("1-a", {"src/a.c": "int a = 1;\n"}, message("Test: read_a.py"))
    before = snapshot(queue.root / "dist")
    found = queue.prove()["a"]
    assert found["verdict"] == "proven" and "AssertionError" in Path(found["runs"][1]["log"]).read_text()
    assert snapshot(queue.root / "dist") == before and not queue.worktree.exists()
