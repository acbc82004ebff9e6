"""What apply promises, short of keeping the user's work, which test_keeping_work.py has."""

import shutil
import zlib

import pytest

from support.queue import NUMBERS, Link, Queue, git, git_line, snapshot, write

EDITED = NUMBERS.replace(b"line 20\n", b"line twenty\n")


def test_commits_are_those_of_git_am(queue):
    long_subject = "[tag] naïve : " + "a subject that format-patch must fold " * 3
    queue.add("0001-a", {"numbers.txt": EDITED}, f"{long_subject}\n\nFrom here on, why.\n\nTest: t.py\n")
    queue.add("0002-b", {"src/a.c": None, "src/new.c": "int n;\n"})
    queue.run("apply")
    git(queue.upstream, "am", "--keep-non-patch", *sorted(queue.patches.iterdir()))
    log = ("log", "-2", "--format=%T %an %ae %ad%n%B")
    assert git(queue.worktree, *log) == git(queue.upstream, *log)
    assert git_line(queue.worktree, "rev-list", "--count", "HEAD") == "3"
    assert git_line(queue.worktree, "rev-parse", "upstream^{tree}") == queue.tree


def test_a_second_apply_touches_nothing_and_does_not_load_pygit2(queue):
    queue.add("0001-a", {"numbers.txt": EDITED})
    queue.run("apply")
    before = snapshot(queue.worktree)
    again = queue.run("apply", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "Up to date" in again.stdout and "click" in again.stderr and "pygit2" not in again.stderr
    assert snapshot(queue.worktree) == before


def test_only_changed_files_are_written(queue):
    first = queue.add("0001-a", {"src/a.c": "int a1;\n"})
    queue.add("0002-b", {"src/b.c": "int b1;\n"})
    queue.run("apply")
    before = snapshot(queue.worktree)
    first.write_bytes(first.read_bytes().replace(b"+int a1;", b"+int a2;"))
    assert queue.json("apply")["files_written"] == 1
    assert [name for name, stat in snapshot(queue.worktree).items() if stat != before[name]] == ["src/a.c"]
    assert queue.read("src/a.c") == b"int a2;\n"


def test_to_stops_after_a_patch(queue):
    queue.add("0001-a", {"src/a.c": "int a1;\n"})
    queue.add("0002-b", {"new/file": "x\n"})
    queue.run("apply")
    assert "1 of 2 patches" in queue.run("apply", "--to", "a").stdout
    assert queue.read("src/a.c") == b"int a1;\n" and not (queue.worktree / "new").exists()
    queue.run("apply")
    queue.assert_equals_fork()


def test_a_failing_hunk_changes_nothing_and_is_shown_beside_the_file(queue):
    queue.run("apply")
    before = snapshot(queue.worktree)
    queue.add("0001-good", {"src/a.c": "int a1;\n"})
    bad = queue.add("0002-bad", {"numbers.txt": EDITED})
    bad.write_bytes(bad.read_bytes().replace(b" line 19\n", b" line nineteen\n"))
    result = queue.run("apply", code=1)
    assert "0002-bad.patch:14: hunk 1 does not apply to numbers.txt:17" in result.stderr
    assert ["!", "line", "nineteen", "|", "19", "line", "19"] in [line.split() for line in result.stderr.splitlines()]
    assert result.stdout == "" and snapshot(queue.worktree) == before

    shutil.rmtree(queue.worktree)
    queue.run("apply", code=1)
    assert not queue.worktree.exists()


def test_a_hunk_at_another_line_is_reported(queue):
    patch = queue.add("0001-a", {"numbers.txt": EDITED})
    patch.write_bytes(patch.read_bytes().replace(b"@@ -17,7 +17,7 @@", b"@@ -12,7 +12,7 @@"))
    assert "0001-a.patch:14: hunk applied to numbers.txt at offset +5" in queue.run("apply").stderr
    assert queue.json("apply")["offsets"] == [{"file": "0001-a.patch", "line": 14, "path": "numbers.txt", "offset": 5}]
    queue.assert_equals_fork()


def test_commit_ids_do_not_depend_on_the_user_or_the_clock(tmp_path):
    queue = Queue(tmp_path, {"numbers.txt": NUMBERS, "id.txt": "$Id$\n", ".gitattributes": "* text eol=crlf ident\n"})
    queue.add("0001-a", {"numbers.txt": EDITED})
    (queue.patches / "0002-bare.diff").write_text("--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+x\n")
    head = queue.json("apply")["head"]
    assert head == "1aecc1d91f7c93f02aff83b01ee490ebf0cfef58"  # no machine and no release may change this

    shutil.rmtree(queue.worktree)
    settings = "[core]\nautocrlf = true\nsymlinks = false\n[commit]\ngpgsign = true\n[init]\ndefaultBranch = other\n"
    write(tmp_path, {"home/.gitconfig": settings})
    env = {"HOME": str(tmp_path / "home"), "GIT_CONFIG_GLOBAL": str(tmp_path / "home/.gitconfig"), "TZ": "Asia/Tokyo"}
    env |= {"GIT_COMMITTER_NAME": "Other", "GIT_COMMITTER_DATE": "2001-01-01T00:00:00Z", "LC_ALL": "C"}
    assert queue.json("apply", env=env)["head"] == head
    assert (queue.read("numbers.txt"), queue.read("id.txt")) == (EDITED, b"$Id$\n")


def test_from_a_subfolder_in_a_git_hooks_environment(queue):
    queue.add("0001-a", {"numbers.txt": EDITED})
    git(queue.root, "init", "--quiet")
    outer = queue.root / ".git"
    before = snapshot(outer)
    queue.run("apply", cwd=queue.patches, env={"GIT_DIR": str(outer), "GIT_INDEX_FILE": str(outer / "index")})
    queue.assert_equals_fork()
    assert snapshot(outer) == before


@pytest.mark.parametrize("path", ["../x", "a/../../x", ".git/hooks/x", "src/.GIT/x", "git~1/x", ".git./x"])
def test_no_path_leaves_the_work_tree_or_enters_git(queue, path):
    text = f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+x\n"
    (queue.patches / "0001-a.patch").write_text(text)
    assert f"0001-a.patch:1: the path `{path}` points" in queue.run("apply", code=1).stderr
    assert not list(queue.root.rglob("x"))


def test_an_absolute_path_is_refused(queue, tmp_path):
    (queue.patches / "0001-a.patch").write_text(f"--- /dev/null\n+++ {tmp_path}/x\n@@ -0,0 +1 @@\n+x\n")
    assert "points outside the work tree" in queue.run("apply", code=1).stderr


@pytest.mark.parametrize("same_patch", [True, False])
def test_nothing_is_written_through_a_symlink_of_the_series(queue, tmp_path, same_patch):
    (tmp_path / "outside").mkdir()
    first = queue.add("0001-link", {"door": Link(tmp_path / "outside")}, options=["--no-signature"])
    with (first if same_patch else queue.patches / "0002-b.patch").open("a") as patch:
        patch.write("--- /dev/null\n+++ b/door/x\n@@ -0,0 +1 @@\n+x\n")
    assert "door is a file or symlink" in queue.run("apply", code=1).stderr
    assert not list((tmp_path / "outside").iterdir())


def test_two_applies_at_once(queue):
    queue.add("0001-a", {"numbers.txt": EDITED})
    processes = [queue.start("apply") for _ in range(2)]
    assert sorted(process.communicate()[0].split()[0] for process in processes) == ["Applied", "Up"]
    queue.assert_equals_fork()


DAMAGE = {
    "changed": lambda data: zlib.compress(zlib.decompress(data), level=0).replace(b"one", b"ONE"),
    "empty": lambda data: b"",
    "cut short": lambda data: data[:-6],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_object_is_named_and_the_remedy_works(queue, damage):
    queue.add("0001-a", {"new.txt": "one\ntwo\n"})
    queue.run("apply")
    name = git_line(queue.worktree, "rev-parse", "HEAD:new.txt")
    stored = queue.worktree / ".git/objects" / name[:2] / name[2:]
    stored.chmod(0o644)
    stored.write_bytes(DAMAGE[damage](stored.read_bytes()))
    (queue.patches / "0002-b.patch").write_text("--- a/new.txt\n+++ b/new.txt\n@@ -2 +2 @@\n-two\n+2\n")
    said = queue.run("apply", code=3).stderr
    assert name in said and "damaged" in said
    assert (queue.worktree / "new.txt").read_text() == "one\ntwo\n"
    queue.worktree.rename(queue.root / "aside")
    queue.run("apply")
    assert (queue.worktree / "new.txt").read_text() == "one\n2\n"


def test_a_damaged_record_is_made_again_and_a_newer_one_is_refused(queue):
    queue.add("0001-a", {"numbers.txt": EDITED})
    queue.run("apply")
    record, before = queue.worktree / ".git/patchq/record.json", snapshot(queue.worktree)
    record.write_text('{"format": 1, "pin"')
    queue.run("apply")
    assert snapshot(queue.worktree) == before and queue.json("status")["state"] == "current"
    record.write_text('{"format": 2}')
    assert "newer patchq" in queue.run("apply", code=2).stderr
