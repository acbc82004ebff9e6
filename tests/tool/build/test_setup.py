"""`patchq setup`. A script stands in for conda, and writes the one file that the target looks for."""

import os
import sys

import pytest

from support.queue import Executable, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the kits are for Linux")

TARGETS = """
[build]
command = "true"
[test]
command = "sh -c 'test $DRIVER = {toolchains}/lavapipe/marker' {tests}"

[targets.own]
setup = "echo base >>../ran && touch compiler"
options.extra = { default = false }
tools.compiler = { file = ["compiler"] }
tools.sdk = { option = "extra", file = ["sdk"], install = "echo sdk >>../ran && touch sdk" }

[targets.placed]
setup = "project=kept; mkdir -p {toolchains}/${project}"

[targets.useless]
setup = "true"
tools.compiler = { file = ["absent"], install = "buy one" }

[targets.soft.tools.driver]
kit = "lavapipe"
file = ["{toolchains}/lavapipe/marker"]
test_env = { DRIVER = "{driver}" }
"""
CONDA = b"""#!/bin/sh
while [ "$1" != --prefix ]; do shift; done
[ -z "$KILL" ] || { touch "$2/half"; kill -9 $PPID; exit; }
test -f "$2/conda-meta/history" && echo "$*" >"$2/marker" && echo "Linking one"
[ -z "$FAIL" ] || { echo "$FAIL"; exit 1; }
"""


@pytest.fixture
def project(queue, tmp_path, monkeypatch):
    queue.configure(TARGETS)
    write(tmp_path, {"bin/micromamba": Executable(CONDA)})
    monkeypatch.setenv("PATH", f"{tmp_path}/bin{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PATCHQ_TOOLCHAINS", str(tmp_path / "tools"))
    return queue


def test_only_setup_runs_a_targets_own_commands(project, tmp_path):
    assert "patchq setup own -o extra\n" in project.run("doctor", "--target=own", "-o", "extra", code=3).stdout
    assert "patchq setup own\n" in project.run("build", "--target=own", code=3).stderr
    assert not (tmp_path / "ran").exists()
    project.run("setup", "own", "-o", "extra")
    assert (tmp_path / "ran").read_text() == "base\nsdk\n"
    assert "To install: buy one" in project.run("setup", "useless", code=3).stderr
    project.run("setup", "own", "--release=12.9", code=2)


def test_a_setup_command_gets_its_placeholders_as_words(project, tmp_path, monkeypatch):
    monkeypatch.setenv("PATCHQ_TOOLCHAINS", str(tmp_path / "my $tools"))
    project.run("setup", "placed")
    assert (tmp_path / "my $tools/kept").is_dir()


def test_a_kit_is_installed_once_and_again_if_that_was_cut_off(project, tmp_path):
    folder = tmp_path / "tools/lavapipe"
    assert project.json("setup", "soft")["done"] == [str(folder)]
    assert "mesa-lavapipe" in (folder / "marker").read_text()
    assert project.json("setup", "soft")["done"] == []
    (folder / "marker").unlink()
    project.run("setup", "soft", env={"KILL": "1"}, code=-9)
    write(folder, {"marker": ""})  # so that the tool is found
    assert project.json("setup", "soft")["done"] == [str(folder)] and not (folder / "half").exists()

    project.add("0001-a", {"a": "x\n"}, "A\n\nTest: a\n")
    assert "DRIVER" not in project.json("build", "--target=soft", "--dry-run")["environment"]
    project.run("test", "--target=soft", "--no-isolation")


def test_no_folder_is_lost(project, tmp_path):
    folder = tmp_path / "tools/lavapipe"
    assert "no network" in project.run("setup", "soft", env={"FAIL": "no network"}, code=3).stderr
    assert not folder.exists()

    write(folder, {"earlier": ""})
    project.run("setup", "soft", code=4)
    (folder / "earlier").unlink()
    project.run("setup", "soft")
    (folder / "marker").rename(folder / "earlier")
    project.run("setup", "soft", env={"FAIL": "no network"}, code=3)
    assert (folder / "earlier").exists()

    folder.rename(tmp_path / "moved")
    write(folder, {"mine": ""})
    project.run("setup", "soft", code=4)
    assert os.listdir(folder) == ["mine"]  # noqa: PTH208
