"""Builds of a two-file C library, with the real compiler, CMake, scikit-build-core and pip."""

import fcntl
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
from installer.sources import WheelFile

from support.queue import git_line, write

CMAKE = """
cmake_minimum_required(VERSION 3.20)
project(demo C)
add_library(demo SHARED "$ENV{PATCHQ_SOURCE}/src/a.c" "$ENV{PATCHQ_SOURCE}/src/b.c")
file(WRITE "${CMAKE_BINARY_DIR}/flavour.txt" "${FLAVOUR}")
install(TARGETS demo DESTINATION demo)
install(FILES "$ENV{PATCHQ_INFO}" "${CMAKE_BINARY_DIR}/flavour.txt" DESTINATION demo)
install(PROGRAMS "${CMAKE_BINARY_DIR}/flavour.txt" DESTINATION "${SKBUILD_SCRIPTS_DIR}")
"""
PYPROJECT = """
[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"
[project]
name = "demo"
version = "1.2"
"""
READ_A = """
import ctypes, glob, sys, sysconfig
library = ctypes.CDLL(glob.glob(sysconfig.get_path("platlib") + "/demo/libdemo.*")[0])
sys.exit(ctypes.c_int.in_dll(library, "a").value != int(sys.argv[1]))
"""
HOLD = "import fcntl, time; fcntl.flock(held := open('held', 'w'), fcntl.LOCK_EX); open('ready', 'w'); time.sleep(60)"


@pytest.fixture
def project(queue):
    write(queue.root, {"py/CMakeLists.txt": CMAKE, "py/pyproject.toml": PYPROJECT, "read_a.py": READ_A})
    targets = '[targets.cpu-plain]\ndefines = { FLAVOUR = "plain" }'
    queue.configure(f'[build]\nproject = "py"\n{targets}\n[test]\ncommand = "python read_a.py {{tests}}"')
    queue.add("0001-a", {"src/a.c": "int a = 1;\n"}, "Set a\n\nTest: 1\n")
    queue.add("0002-b", {"src/b.c": "int b = 1;\n"}, "Set b\n\nTest: none (unused)\n")
    return queue


def compiled(result):
    return sorted(re.findall(r"Building C object .*/(\w+\.c)\.o", Path(result["log"]).read_text()))


def member(result, name):
    return zipfile.Path(result["wheel"], name).read_text()


def wheels(project):
    return sorted(str(path) for path in (project.root / "dist").glob("*.whl"))


def test_the_loop_from_a_patch_to_a_tested_wheel(project):
    first = project.json("build")
    assert re.fullmatch(r"demo-1\.2\+cpu\.\w+-.*\.whl", Path(first["wheel"]).name)
    assert compiled(first) == ["a.c", "b.c"]
    with WheelFile.open(first["wheel"]) as wheel:  # installers look for scripts under the wheel's whole version
        assert member(first, f"{wheel.data_dir}/scripts/flavour.txt") == ""
    assert (first["tree"], first["dirty"]) == (git_line(project.fork, "rev-parse", "HEAD^{tree}"), False)
    assert project.json("build") == first | {"rebuilt": False}
    project.run("test")

    patch = project.patches / "0001-a.patch"
    patch.write_text(patch.read_text().replace("a = 1", "a = 2"))
    second = project.json("build")
    assert compiled(second) == ["a.c"]
    assert wheels(project) == [second["wheel"]] != [first["wheel"]]
    project.run("test", code=1)  # so the new wheel has replaced the old one in the environment

    write(project.worktree, {"src/a.c": "int a = 1; /* by hand */\n"})
    assert project.json("test")["dirty"]
    dirty = project.json("build")
    assert '"dirty": true' in member(dirty, "demo/info.json") and dirty["tree"] != second["tree"]

    write(project.root.parent, {"a.c.bak": "int a = 7;\n"})
    os.utime(project.root.parent / "a.c.bak", (0, 0))
    (project.root.parent / "a.c.bak").replace(project.worktree / "src/a.c")
    assert compiled(project.json("build")) == ["a.c"]

    write(project.root, {"py/demo/__init__.py": ""})
    assert project.json("build")["wheel"] != dirty["wheel"]

    patch.write_text(patch.read_text().replace("a = 2", "a = 3"))
    project.run("build", code=4)


def test_options_are_text_and_are_never_stale_and_targets_keep_their_own_wheels(project):
    other = project.json("build", "--target", "cpu-plain")
    assert member(other, "demo/flavour.txt") == "plain"
    flavoured = project.json("build", "-D", "FLAVOUR=two words ${HOME} $(id)")
    assert member(flavoured, "demo/flavour.txt") == "two words ${HOME} $(id)"
    default = project.json("build")
    assert member(default, "demo/flavour.txt") == ""
    assert wheels(project) == sorted([default["wheel"], other["wheel"]])


def test_failures_name_their_cause(project):
    project.add("0003-broken", {"src/a.c": "int a = undeclared;\n"})
    result = project.run("build", code=1)
    assert re.search(r"a\.c:1:\d+: error: .*undeclared", result.stderr)
    assert re.findall(r"\d{4}-\w+\.patch", result.stderr) == ["0001-a.patch", "0003-broken.patch"]
    assert result.stdout == "" and not (project.root / "dist").exists()
    assert "no working compiler" in project.run("build", code=3, env={"CC": "no-such-compiler"}).stderr
    project.add("0004-cmake", {"CMakeLists.txt": "project(upstream)\n"})
    write(project.root, {"py/CMakeLists.txt": CMAKE + "no_such_command()"})
    said = project.run("build", code=1).stderr
    assert "py/CMakeLists.txt is not a file of the patched source" in said and "0004" not in said


@pytest.mark.parametrize(
    ("command", "note"),
    [
        ("cmake -S py -B {build}", "py/CMakeLists.txt is not a file of the patched source"),
        ("cmake -P {project}/py/CMakeLists.txt", "py/CMakeLists.txt is not a file of the patched source"),
        ("cmake -S . -B elsewhere", "no good"),  # nothing tells which of two files is meant
        ("cmake -S {source} -B {build}", "1-a.patch"),
        ("""sh -c 'cp -R "$PATCHQ_SOURCE" copy && cmake -P copy/CMakeLists.txt'""", "1-a.patch"),
    ],
)
def test_a_patch_is_named_only_for_an_error_in_its_own_file(queue, command, note):
    failing = 'message(FATAL_ERROR "no good")\n'
    write(queue.root, {"CMakeLists.txt": failing, "py/CMakeLists.txt": failing})
    queue.add("1-a", {"CMakeLists.txt": failing + "# upstream's\n"})
    queue.configure(f"[build]\ncommand = {json.dumps(command)}")
    said = queue.run("build", code=1).stderr
    assert note in said and ("1-a.patch" in said) == (note == "1-a.patch")


def test_an_unknown_target_never_gives_another_ones_wheel(project):
    assert "no [targets.cuda]" in project.run("build", "--target", "cuda", code=2).stderr


def test_no_isolation_installs_nothing(project):
    write(project.root, {"py/pyproject.toml": PYPROJECT.replace("scikit_build_core.build", "absent_backend")})
    assert "the build needs scikit-build-core" in project.run("build", "--no-isolation", code=3).stderr
    assert not list(project.root.rglob("pyvenv.cfg"))


def test_any_command_can_be_the_build(queue):
    write(queue.root, {"make.sh": 'cc -c "$PATCHQ_SOURCE/src/a.c" -o "$1/$PATCHQ_TARGET.o" && echo said-by-the-build'})
    queue.configure("[build]\ncommand = 'sh make.sh {build}'")
    result = queue.json("build")
    assert Path(result["build"], "cpu.o").exists() and result["wheel"] is None
    assert "said-by-the-build" in Path(result["log"]).read_text()
    assert "said-by-the-build" in queue.run("build", "-v").stderr
    assert "no effect" in queue.run("build", "-D", "A=1", code=2).stderr

    queue.configure("[build]\ncommand = 'no-such-program'")
    assert "cannot run `no-such-program`" in queue.run("build", code=3).stderr


def test_a_build_may_call_patchq_back(queue):
    queue.configure(f"[build]\ncommand = '\"{sys.executable}\" -m patchq source'")
    assert str(queue.worktree) in Path(queue.json("build")["log"]).read_text()


def interrupt(queue, number, *args):
    """Signal patchq once hold.py runs."""
    process = queue.start("build", *args)
    while not (queue.root / "ready").exists():
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(number)
    return process.communicate()[1], process.returncode


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_build_leaves_nothing_running(queue, number):
    write(queue.root, {"make.sh": "python hold.py & wait", "hold.py": HOLD})
    queue.configure("[build]\ncommand = 'sh make.sh'")
    stderr, status = interrupt(queue, number)
    assert "Interrupted" in stderr and status == 130
    with (queue.root / "held").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)  # raises if the grandchild still lives


def test_killing_patchq_stops_the_compiler_and_the_next_build_does_that_file_again(project):
    # The launcher leaves half an object file, as a compiler does that is stopped while it writes.
    launcher = f"""#!/bin/sh
case "$*" in *b.c) ;; *) exec "$@" ;; esac
test -e "{project.root}/ready" && exec "$@"
until [ "$1" = -o ]; do shift; done
echo half >"$2"
cd "{project.root}" && exec "{sys.executable}" hold.py
"""
    write(project.root, {"launch": launcher, "hold.py": HOLD})
    (project.root / "launch").chmod(0o755)
    define = f"-DCMAKE_C_COMPILER_LAUNCHER={project.root / 'launch'}"
    interrupt(project, signal.SIGKILL, define)
    wait = "import fcntl; fcntl.flock(open('held'), fcntl.LOCK_EX)"
    subprocess.run([sys.executable, "-c", wait], cwd=project.root, timeout=20, check=True)
    assert "b.c" in compiled(project.json("build", define))
    project.run("test", define)


@pytest.mark.parametrize("line", ['char *full = "No space left on device" oops;', "#error No space left on device"])
def test_a_source_that_quotes_a_systems_error_is_no_fault_of_the_machine(queue, line):
    queue.configure('[build]\ncommand = "cc -c {source}/src/a.c -o {build}/a.o"')
    queue.run("apply")
    write(queue.worktree, {"src/a.c": line + "\n"})
    queue.run("build", code=1)


def test_a_source_that_is_edited_during_the_build_gives_no_wheel(project):
    edit = 'add_custom_command(TARGET demo POST_BUILD COMMAND cp b.c a.c WORKING_DIRECTORY "$ENV{PATCHQ_SOURCE}/src")'
    write(project.root, {"py/CMakeLists.txt": CMAKE + edit})
    assert "a.c changed during the build" in project.run("build", code=1).stderr
    assert not (project.root / "dist").exists()


def test_a_build_folder_that_is_restored_does_not_pass_for_the_current_one(queue, tmp_path):
    queue.configure('[build]\ncommand = "cp -u {source}/src/a.c {build}"')
    folder = Path(queue.json("build")["build"])
    shutil.copytree(folder, tmp_path / "saved")
    write(queue.worktree, {"src/a.c": "long a;\n"})
    queue.run("build")
    shutil.copytree(tmp_path / "saved", folder, dirs_exist_ok=True, copy_function=shutil.copy)
    queue.run("build")
    assert (folder / "a.c").read_text() == "long a;\n"


def test_a_file_that_cmake_includes_from_outside_the_project_counts(project):
    options = 'set(FLAVOUR {} CACHE STRING "")'
    lists = CMAKE.replace("project(demo C)", "project(demo C)\ninclude(../options.cmake)")
    write(project.root, {"py/CMakeLists.txt": lists, "options.cmake": options.format("old")})
    first = project.json("build")
    assert not project.json("build")["rebuilt"]
    write(project.root, {"options.cmake": options.format("new")})
    second = project.json("build")
    assert member(second, "demo/flavour.txt") == "new" and second["wheel"] != first["wheel"]
    git_line(project.root, "init")
    assert git_line(project.root, "status", "--porcelain", "dist") == ""
