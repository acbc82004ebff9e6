"""Targets as data: options, finding tools, refusals and plans. The tools are scripts that the tests write."""

import json
import subprocess

import pytest

from support.queue import Executable, snapshot, write

TARGETS = """
[build]
command = "python record.py {defines}"

[targets.cpu]
defines = { BASE = 1 }
options.level = { default = "low", choices = { low = { LEVEL = 1 }, high = { LEVEL = 9 } } }

[targets.hip]
extends = "cpu"
setup = "scripts/install-hip"
defines = { HIP = true, KEPT = "{unknown}" }
env = { HIP_HOME = "{hipcc.root}", UNWANTED = "" }
options.arch = { define = "ARCH", pattern = 'gfx\\d+', help = "such as gfx1100" }
options.fast = { define = "FAST", default = false }
devices.card = { file = ["card"], match = 'model: (\\w+)' }

[targets.hip.tools.hipcc]
help = "AMD's compiler"
program = ["$HIPCXX", "hipcc", "{toolchains}/rocm-*/bin/hipcc"]
match = 'HIP (\\d+\\.\\d+)'
defines = { COMPILER = "{hipcc}", MAJOR = "{hipcc.major}" }
dependencies = ["rocm=={hipcc.version}.*"]

[targets.hip.tools.blas]
file = ["{hipcc.root}/lib/blas"]
defines = { BLAS = "{blas}" }
otherwise = { NO_BLAS = true }

[targets.hip.tools.turbo]
option = "fast"
file = ["turbo"]
install = "get turbo"

[targets.other]
system = "macos"
"""
RECORD = """
import json, os, sys
with open(os.environ["PATCHQ_BUILD"] + "/runs", "a") as runs:
    print(json.dumps([dict(word[2:].split("=", 1) for word in sys.argv[1:]), dict(os.environ)]), file=runs)
"""


def compiler(version):
    return Executable(f"#!/bin/sh\necho HIP {version}\n".encode())


@pytest.fixture
def tools(tmp_path, monkeypatch):
    folder = tmp_path / "tool chains [$HOME]"
    monkeypatch.setenv("PATCHQ_TOOLCHAINS", str(folder))
    return folder


@pytest.fixture
def project(queue, tools):
    queue.configure(TARGETS)
    write(queue.root, {"record.py": RECORD})
    return queue


def runs(project, *args, **options):
    """The defines and the environment of each build that the build folder has seen."""
    folder = project.json("build", "--no-isolation", "--target=hip", *args, **options)["build"]
    with open(f"{folder}/runs") as file:  # noqa: PTH123
        return [json.loads(line) for line in file]


def test_a_new_backend_is_a_table(project, tools):
    write(tools, {"rocm-9.0/bin/hipcc": compiler("9.0"), "rocm-10.1/bin/hipcc": compiler("10.1")})
    [(defines, env)] = runs(
        project, "-o", "arch=gfx1100", "-o", "level=high", "-D", "BASE={hipcc}", env={"UNWANTED": "1"}
    )
    assert defines == {
        "BASE": "{hipcc}",
        "HIP": "ON",
        "KEPT": "{unknown}",
        "COMPILER": str(tools / "rocm-10.1/bin/hipcc"),
        "MAJOR": "10",
        "NO_BLAS": "ON",
        "LEVEL": "9",
        "ARCH": "gfx1100",
        "FAST": "OFF",
    }
    assert env["HIP_HOME"] == str(tools / "rocm-10.1") and "UNWANTED" not in env


def test_every_build_looks_afresh_and_a_new_compiler_keeps_no_old_object(project, tools):
    write(tools, {"rocm-6/bin/hipcc": compiler("6.0")})
    runs(project)
    write(tools, {"rocm-6/lib/blas": ""})
    first, (second, _) = runs(project)
    assert second["BLAS"] == str(tools / "rocm-6/lib/blas") and "NO_BLAS" not in second and "BLAS" not in first[0]
    write(tools, {"rocm-6/bin/hipcc": compiler("6.1")})
    assert len(runs(project)) == 1
    write(tools, {"rocm-6/bin/hipcc": None})
    project.run("build", "--target=hip", code=3)


def test_a_missing_tool_is_named_before_anything_is_fetched_or_written(project, tools):
    write(tools, {"rocm-1/bin/hipcc": Executable(b"#!/bin/sh\necho some other program\n")})
    before = snapshot(project.root)
    result = project.run("build", "--target=hip", "-o", "fast", code=3)
    for text in ("needs hipcc, turbo", "AMD's compiler", "To install: patchq setup hip -o fast\n"):
        assert text in result.stderr
    assert "only be built on macOS" in project.run("build", "--target=other", code=3).stderr
    assert snapshot(project.root) == before


def test_a_compiler_that_the_user_names_is_the_only_one_tried(project, tools):
    write(tools, {"rocm-6/bin/hipcc": compiler("6.0"), "mine/bin/cc": compiler("5.0")})
    assert runs(project, env={"HIPCXX": str(tools / "mine/bin/cc")})[0][0]["MAJOR"] == "5"
    project.run("build", "--target=hip", code=3, env={"HIPCXX": "mistyped"})


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["-o", "ach=gfx1"], "Did you mean `arch`?"),
        (["-o", "arch=90"], "such as gfx1100"),
        (["-o", "level=hihg"], "Did you mean `high`?"),
        (["-o", "fast=maybe"], "on or off"),
        (["--sanitize", "adress"], "not one of address"),
        (["--sanitize", "address,thread"], "cannot be combined"),
    ],
)
def test_a_wrong_option_is_refused(project, args, message):
    assert message in project.run("build", "--target=hip", *args, code=2).stderr


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("extends = 'cup'", "Did you mean `cpu`?"),
        ("extends = 'x'", "x -> x"),
        ("system = 'darwin'", "linux or macos"),
        ("tools.a = { match = 'a' }", "exactly one of `program` and `file`"),
        ("tools.a = { file = ['a'], match = '(' }", "not a regular expression"),
        ("tools.a = { file = ['a'], option = 'b' }", "no option `b`"),
        ("tools.a = { file = ['patchq.toml'], dependencies = ['a=={b.version}'] }", "not a requirement"),
        ("tools.a = { file = ['a'], same_major = 'b' }", "no earlier tool is named `b`"),
        ("options.a = { choices.b = {} }", "one of its choices"),
    ],
)
def test_a_wrong_table_is_refused(queue, table, message):
    queue.configure(f"[build]\ncommand = 'true'\n[targets.x]\n{table}")
    assert message in queue.run("build", "--target=x", code=2).stderr


def test_doctor(project, tools):
    def health():
        return {target["name"]: target for target in project.json("doctor")["targets"]}

    assert {name: (t["can_build"], t["can_run"], t["missing"], t["install"]) for name, t in health().items()} == {
        "cpu": (True, True, [], []),
        "hip": (False, False, ["hipcc"], ["patchq setup hip"]),
        "other": (False, False, ["macOS"], []),
    }
    assert "To install: patchq setup hip" in project.run("doctor", "--target=hip", code=3).stdout
    write(tools, {"rocm-6/bin/hipcc": compiler("6.2")})
    write(project.root, {"card": "model: MI300"})
    hip = health()["hip"]
    assert (hip["can_build"], hip["can_run"], hip["tools"][0]["version"]) == (True, True, "6.2")
    assert "MI300" in project.run("doctor", "--target=hip").stdout
    project.run("doctor", "--target=hip", "-o", "fast", code=3)


def test_a_dry_run_writes_nothing_and_prints_a_script_that_does_the_same(project, tools):
    args = ["--target=hip", "--debug", "--sanitize=undefined", "-j3", "-D", "TEXT=it's $(id) `id`"]
    before = snapshot(project.root)
    assert "lacks hipcc" in project.run("build", "--dry-run", *args).stderr
    write(tools, {"rocm-6/bin/hipcc": compiler("6.2")})
    script = project.run("build", "--dry-run", "--no-isolation", *args).stdout
    assert snapshot(project.root) == before and "rocm==6.2.*" in script

    runs(project, *args)
    subprocess.run(["sh", "-ec", script], cwd=project.root, check=True)
    (real, real_env), (printed, printed_env), _ = runs(project, *args)
    assert real == printed and real["CMAKE_BUILD_TYPE"] == "Debug"
    assert all(printed_env[name] == value for name, value in real_env.items() if name not in ("PWD", "OLDPWD", "_"))
    assert "-fsanitize=undefined" in real_env["CXXFLAGS"] and real_env["CMAKE_BUILD_PARALLEL_LEVEL"] == "3"
