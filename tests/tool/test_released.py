"""What a released patchq stored still opens. The release is installed from this repository's own history."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.version import Version

from support.gate import Gated, numbers
from support.queue import Link, git, write

ROOT = Path(__file__).parents[2]
RELEASES = ["eee0736ea159b2fa754304cbe5dfd9e6fe97c0e9", "f9eb6c19f93cd593afbf37b5ef44704ef39d89fd"]


@pytest.fixture(scope="module", params=RELEASES)
def old(request, tmp_path_factory):
    """The options with which a queue runs the release."""
    folder = tmp_path_factory.mktemp("release")
    git(ROOT, "archive", "--output", folder / "patchq.tar", "--prefix=patchq/", request.param)
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder / "lib"]
    subprocess.run([*install, folder / "patchq.tar"], check=True)
    env = {"PYTHONPATH": str(folder / "lib")}
    where = subprocess.check_output([sys.executable, "-c", "import patchq; print(patchq.__file__)"], env=env, text=True)
    assert where.startswith(str(folder))
    return {"env": env}


@pytest.fixture
def queue(tmp_path):
    queue = Gated(tmp_path)
    queue.fix("2-five", numbers(_5="five"), "grep five numbers.txt")
    queue.fix("4-b", {"src/b.c": "our b\n"}, "grep our src/b.c")
    return queue


def test_both_packages_have_one_version_above_every_release():
    def version(text):
        return Version(tomllib.loads(text)["project"]["version"])

    now = version((ROOT / "pyproject.toml").read_text())
    for folder in ("bindings", "tool/patchq/config/presets/llama.cpp"):
        assert version((ROOT / folder / "pyproject.toml").read_text()) == now
    for release in RELEASES:
        assert version(git(ROOT, "show", f"{release}:pyproject.toml").decode()) < now


@pytest.mark.parametrize("ending", ["--continue", "--skip", "--abort"])
def test_a_waiting_conflict(queue, old, ending):
    queue.run("apply", **old)
    before = queue.state()
    queue.run("rebase", queue.advance_upstream({"src/b.c": "their b\n"}), code=1, **old)
    assert queue.json("status")["conflicts"] == ["src/b.c"]
    write(queue.worktree, {"src/b.c": "both\n"})
    queue.run("rebase", ending)
    assert queue.read("src/b.c") == {"--continue": b"both\n", "--skip": b"their b\n", "--abort": b"our b\n"}[ending]
    if ending != "--abort":
        queue.run("undo")
    assert queue.state() == before


def test_an_open_edit(queue, old):
    queue.run("edit", "five", **old)
    write(queue.worktree, numbers(_5="FIVE"))
    assert (queue.json("status")["stopped_at"], queue.json("source")["dirty"]) == ("2-five.patch", True)
    assert [change["file"] for change in queue.json("export")["changes"]] == ["2-five.patch"]
    assert b"+FIVE" in queue.series()["2-five.patch"] and queue.read("src/b.c") == b"our b\n"


def test_undo_steps(queue, old, request):
    queue.run("apply", **old)
    states = []
    target = queue.advance_upstream(numbers(_1="one\nmore"))
    for step in ("renumber", f"rebase {target}", "drop b"):
        states.append(queue.state())
        queue.run(*step.split(), **old)
    is_linked = request.node.callspec.params["old"] == RELEASES[0]
    if is_linked:  # its steps do not say what is a link, and are written through one
        (queue.root / "patchq.toml").rename(queue.root / "settings")
        write(queue.root, {"patchq.toml": Link("settings")})
    for state in reversed(states):
        queue.run("undo")
        assert queue.state() == state
    assert (queue.root / "patchq.toml").is_symlink() == is_linked


@pytest.mark.parametrize("old", RELEASES[1:], indirect=True)
@pytest.mark.parametrize("is_moved", [False, True])
def test_what_into_wrote(queue, old, is_moved):
    write(queue.patches, {"5-new.patch": "--- /dev/null\n+++ b/new.c\n@@ -0,0 +1 @@\n+new\n"})
    queue.run("source", "--into", "copy", **old)
    if is_moved:
        queue.root = queue.root.rename(queue.root.with_name("moved"))
    queue.run("drop", "new", "b")
    brought = queue.json("source", "--into", "copy")
    assert (brought["written"], brought["removed"]) == (["src/b.c"], ["new.c"])
    for _ in range(3):
        queue.run("undo")
    assert not (queue.root / "copy/numbers.txt").exists()


@pytest.mark.parametrize("old", RELEASES[1:], indirect=True)
def test_a_remembered_resolution(queue, old):
    target = queue.advance_upstream({"src/b.c": "their b\n"})
    queue.run("rebase", target, code=1, **old)
    write(queue.worktree, {"src/b.c": "both\n"})
    queue.run("rebase", "--continue", **old)
    queue.run("undo")
    queue.run("rebase", target, code=1)
    assert queue.read("src/b.c") == b"both\n"


def without_new_keys(new, old):
    """Return `new` without the keys, at any depth, that `old` lacks."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: without_new_keys(value, old[key]) for key, value in new.items() if key in old}
    if isinstance(new, list) and isinstance(old, list):
        return [without_new_keys(*pair) for pair in zip(new, old, strict=True)]
    return new


def test_a_saved_report_and_the_caches(queue, old, tmp_path):
    old_file = tmp_path / "old.json"
    new_file = tmp_path / "new.json"
    printed = queue.json("check", "--prove", "--save", old_file, **old)
    report = queue.json("report", old_file, "--save", new_file, "--html", tmp_path / "report.html")
    assert without_new_keys(report, printed) == printed
    saved = json.loads(old_file.read_text())  # with the diffs and the logs
    assert without_new_keys(json.loads(new_file.read_text()), saved) == saved
    for patch in report["patches"]:  # what the release did not record is not made up
        assert patch["evidence"] == ""
        assert {entry["cause"] for entry in [patch, *patch["runs"], *patch["controls"]]} == {""}
    queue.run("apply")
    assert [(patch["verdict"], patch["runs"][0]["cached"]) for patch in queue.prove().values()] == [
        ("proven", False)
    ] * 2
