"""`patchq diff`, and the same in the reports of `check --since`."""

import re

import pytest

from support.gate import Gated, Page, message
from support.queue import NUMBERS, git, numbers, write


@pytest.fixture
def committed(tmp_path):
    queue = Gated(tmp_path)
    queue.add("0001-ten", {"numbers.txt": numbers(_10="ten")}, message("Test: none (x)", subject="Ten"))
    queue.add("0002-a", {"src/a.c": "long a;\n"}, message("Test: none (x)", subject="A"))
    queue.add("0003-b", {"src/b.c": "long b;\n"}, message("Test: none (x)", subject="B"))
    queue.run("apply")
    queue.commit_project()
    return queue


def kinds(queue):
    return {patch["file"]: patch["kinds"] for patch in queue.json("diff", "HEAD")["patches"]}


def edit(queue, number, files):
    queue.run("edit", str(number))
    write(queue.worktree, files)
    queue.run("export")


def test_a_bump_that_only_moves_lines_shows_only_the_pin(committed):
    committed.run("rebase", committed.advance_upstream({"numbers.txt": b"top\n" + numbers(_8="eight")}))
    assert git(committed.root, "diff", "patches") != b""
    assert kinds(committed) == {} and committed.run("diff", "HEAD").stdout.startswith("The pin moves from")


def test_an_edit_is_shown_as_a_change_to_the_source(committed):
    edit(committed, 1, {"numbers.txt": numbers(_10="TEN")})
    assert kinds(committed) == {"0001-ten.patch": ["changed"]}
    shown = committed.run("diff", "HEAD").stdout
    assert "    -ten\n    +TEN\n" in shown and not re.search(r"index |@@ -\d|\| +\d|line 10", shown)


def test_a_resolution_is_shown(committed):
    committed.run("rebase", committed.advance_upstream({"numbers.txt": numbers(_10="theirs")}), code=1)
    write(committed.worktree, {"numbers.txt": numbers(_10="both")})
    committed.run("rebase", "--continue")
    assert "now:       +both" in committed.run("diff", "HEAD").stdout


def test_the_same_lines_in_another_place_are_a_change(committed):
    edit(committed, 1, {"numbers.txt": NUMBERS.replace(b"line 10\n", b"") + b"ten\n"})
    assert kinds(committed) == {"0001-ten.patch": ["changed"]}


def test_a_change_of_mode_or_of_a_binary_file_is_a_change(committed):
    committed.run("edit", "2")
    (committed.worktree / "src/a.c").chmod(0o755)
    committed.run("export")
    edit(committed, 3, {"src/b.c": b"\0\1"})
    assert kinds(committed) == {"0002-a.patch": ["changed"], "0003-b.patch": ["changed"]}


def test_patches_that_come_go_move_or_are_reworded(committed):
    old = committed.series()
    moved = {"0004-ten.patch": old["0001-ten.patch"], "0002-a.patch": old["0002-a.patch"].replace(b"goes", b"went")}
    write(committed.patches, {"0001-ten.patch": None, "0003-b.patch": None} | moved)
    committed.add("0005-new", {"new": "x\n"}, "New")
    found = kinds(committed)
    assert (found["0003-b.patch"], found["0005-new.patch"]) == (["removed"], ["added"])
    assert "renamed" in found["0004-ten.patch"] and "reworded" in found["0002-a.patch"]
    assert "moved" in found["0004-ten.patch"] + found["0002-a.patch"]


def test_an_unknown_commit_is_refused(committed):
    assert "nothing" in committed.run("diff", "nothing", code=2).stderr


def test_the_reports_have_it_as_text(committed):
    markup = "```</pre><script>alert(1)</script>"
    edit(committed, 2, {"src/a.c": f"{markup}\n"})
    committed.run("check", "--since", "HEAD", "--markdown", "a.md", "--html", "a.html", "--save", "a.json")
    assert f"````diff\nsrc/a.c\n@@\n-long a;\n+{markup}\n````" in (committed.root / "a.md").read_text()
    committed.run("report", "a.json", "--html", "b.html")
    for name in ("a.html", "b.html"):
        page = Page((committed.root / name).read_text())
        assert "#changes" in page.ids and f"-long a;\n+{markup}" in page.text and "script" not in page.tags
