"""The patched tree for a build that patchq does not start: `source --into`, `--tar` and `--strict`."""

import shutil
import subprocess

import pytest

from support.queue import FILES, Executable, Link, Queue, commit, git, git_line, numbers, snapshot, write


def tree_on_disk(folder):
    """The id that git gives a folder's files."""
    scratch = folder.parent / "scratch.git"
    git(folder.parent, "init", "--quiet", "--bare", scratch)
    options = (f"--git-dir={scratch}", "--work-tree=.")
    git(folder, *options, "add", "--all", "--force")
    tree = git_line(folder, *options, "write-tree")
    shutil.rmtree(scratch)
    return tree


def patched(queue):
    return git_line(queue.fork, "rev-parse", "HEAD^{tree}")


@pytest.fixture
def series(tmp_path):
    queue = Queue(tmp_path, FILES | {".gitattributes": "src/b.c export-ignore\n", "was/a/file": "x\n"})
    queue.add("0001-five", {"numbers.txt": numbers(_5="five"), "src/a.c": None})
    queue.add("0002-kinds", {"new/run": Executable(b"#!/bin/sh\n"), "new/link": Link("run"), "was/a/file": None})
    queue.target = queue.root / "lib" / "engine"
    return queue


def make_target(queue, kind):
    git(queue.root, "init", "--quiet")
    if kind == "submodule":
        git(queue.root, "-c", "protocol.file.allow=always", "submodule", "add", "--quiet", queue.upstream, "lib/engine")
    elif kind == "clone":
        git(queue.root, "clone", "--quiet", "--depth=1", f"file://{queue.upstream}", queue.target)
    elif kind == "copy":
        shutil.copytree(queue.upstream, queue.target, ignore=shutil.ignore_patterns(".git"))


@pytest.mark.parametrize("kind", ["submodule", "clone", "copy", "absent"])
def test_a_folder_follows_the_series_and_the_pin(series, kind):
    make_target(series, kind)
    series.run("source", "--into", "lib/engine")
    assert tree_on_disk(series.target) == patched(series) and not (series.target / "was").exists()

    before = snapshot(series.target)
    assert series.json("source", "--into", "lib/engine")["written"] == [] and snapshot(series.target) == before
    series.add("0003-b", {"src/b.c": "long b;\n"})
    assert series.json("source", "--into", "lib/engine")["written"] == ["src/b.c"]
    assert {name for name, _ in snapshot(series.target).items() - before.items()} == {"src/b.c"}

    newer = series.advance_upstream({"theirs.c": "x\n", ".gitignore": None})
    series.run("rebase", newer)
    tree = series.json("source", "--into", "lib/engine")["tree"]
    assert tree_on_disk(series.target) == tree == git_line(series.worktree, "rev-parse", "HEAD^{tree}")

    series.run("source", "--into", "lib/engine", "--off")
    assert tree_on_disk(series.target) == git_line(series.upstream, "rev-parse", "HEAD^{tree}")
    if kind in ("submodule", "clone"):
        assert git_line(series.target, "rev-parse", "HEAD") == newer
        assert git(series.target, "status", "--porcelain") == b""


def test_into_can_be_undone(series):
    make_target(series, "copy")
    series.run("source", "--into", "lib/engine")
    series.run("undo")
    assert tree_on_disk(series.target) == series.tree


@pytest.mark.parametrize("flags", [(), ("--off",)])
@pytest.mark.parametrize("name", ["numbers.txt", "src/b.c", "new/run", "src/a.c"])
def test_an_edit_is_never_overwritten(series, name, flags):
    make_target(series, "submodule")
    series.run("source", "--into", "lib/engine")
    write(series.target, {name: "mine\n"})
    before = snapshot(series.target)
    assert name in series.run("source", "--into", "lib/engine", *flags, code=4).stderr
    assert snapshot(series.target) == before


def test_files_that_are_no_part_of_the_tree_stay(series):
    make_target(series, "clone")
    write(series.target, {"build/a.o": "object\n", "new/notes": "mine\n"})
    series.run("source", "--into", "lib/engine")
    series.run("source", "--into", "lib/engine", "--off")
    assert (series.target / "build/a.o").exists() and (series.target / "new/notes").exists()


def test_a_link_in_the_folder_is_not_written_through(series, tmp_path):
    make_target(series, "copy")
    (tmp_path / "elsewhere").mkdir()
    write(series.target, {"new": Link(str(tmp_path / "elsewhere"))})
    series.run("source", "--into", "lib/engine", code=4)
    assert list((tmp_path / "elsewhere").iterdir()) == []


def test_a_committed_copy_is_known_in_a_new_clone(series):
    series.run("source", "--into", "lib/engine")
    write(series.root, {".gitignore": "/vendor\n"})
    git(series.root, "init", "--quiet")
    git(series.root, "add", "--all")
    git(series.root, "commit", "--quiet", "--message=All")
    clone = series.root.parent / "clone"
    git(series.root, "clone", "--quiet", ".", clone)
    (clone / "patches/0002-kinds.patch").unlink()
    series.run("source", "--into", "lib/engine", cwd=clone)
    assert tree_on_disk(clone / "lib/engine") == git_line(series.fork, "rev-parse", "HEAD~^{tree}")


@pytest.mark.parametrize("folder", [".", "..", "patches", "vendor", "vendor/engine/src", "patchq.toml"])
def test_the_projects_own_folders_are_refused(series, folder):
    series.run("source", "--into", folder, code=2)


@pytest.mark.parametrize("suffix", ["tar", "tar.gz", "tar.xz"])
def test_an_archive_is_the_tree_and_the_same_from_any_clone(series, tmp_path, suffix):
    first = series.json("source", "--tar", f"dist/a.{suffix}", "--prefix", "engine-1")
    other = tmp_path / "other"
    shutil.copytree(series.root, other, ignore=shutil.ignore_patterns("vendor", ".patchq", "dist"))
    second = series.json("source", "--tar", f"b.{suffix}", "--prefix", "engine-1/", cwd=other, env={"TZ": "Asia/Tokyo"})
    assert first["sha256"] == second["sha256"]
    subprocess.run(["tar", "-xf", first["archive"]], cwd=tmp_path, check=True)
    assert tree_on_disk(tmp_path / "engine-1") == patched(series)


@pytest.mark.parametrize("flags", [("--strict",), ("--tar", "out.tar"), ("--into", "out")])
@pytest.mark.parametrize("state", ["edited", "untracked", "committed", "editing", "broken"])
def test_half_a_series_or_a_dirty_tree_is_never_handed_over(series, state, flags):
    series.run("apply")
    if state == "editing":
        series.run("edit", "1")
    elif state == "broken":
        write(series.patches, {"0003-bad.patch": series.series()["0001-five.patch"]})
    else:
        (commit if state == "committed" else write)(
            series.worktree, {"x" if state == "untracked" else "src/b.c": "x\n"}
        )
    assert series.run("source", *flags, code=1).stdout == ""
    assert not list(series.root.glob("*out*"))


def test_a_series_that_was_applied_in_part_is_completed(series):
    series.run("apply", "--to", "1")
    assert series.json("source", "--strict")["tree"] == patched(series)
