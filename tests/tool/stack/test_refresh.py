"""Patches that no longer fit exactly: `refresh`, and `edit` of one that does not apply."""

import difflib
import random
import re
import subprocess

import pytest

from patchq.errors import PatchError
from patchq.series.reader import read_patch
from patchq.series.text import Remarks, apply_hunks
from support.queue import NUMBERS, git, needs_gnu_patch, numbers, write


def move_pin_by_hand(queue, files):
    queue.commit = queue.advance_upstream(files)
    queue.configure()


def test_refresh_rewrites_offsets_and_leaves_the_rest_byte_for_byte(queue):
    queue.add("0001-twenty", {"numbers.txt": numbers(_20="twenty")}, "Twenty\n\nWhy.\n\nTest: none (x)")
    queue.add("0002-b", {"src/b.c": "long b;\n"})
    move_pin_by_hand(queue, {"numbers.txt": b"one\ntwo\n" + NUMBERS})
    assert "patchq refresh" in queue.run("apply").stderr
    before = queue.state()

    result = queue.json("refresh")
    assert [(offset["file"], offset["offset"]) for offset in result["offsets"]] == [("0001-twenty.patch", 2)]
    assert queue.series()["0002-b.patch"] == before[0]["0002-b.patch"]
    assert b"@@ -19,7 +19,7 @@" in queue.series()["0001-twenty.patch"] and queue.state()[2] == before[2]
    assert queue.json("apply")["offsets"] == [] and queue.json("refresh")["changes"] == []
    queue.assert_series_gives_worktree()
    queue.run("undo")
    assert queue.state() == before


def test_refresh_takes_only_the_patches_that_are_named(queue):
    queue.add("0001-ten", {"numbers.txt": numbers(_10="ten")})
    queue.add("0002-thirty", {"numbers.txt": numbers(_10="ten", _30="thirty")})
    move_pin_by_hand(queue, {"numbers.txt": b"top\n" + NUMBERS})
    assert [change["file"] for change in queue.json("refresh", "2")["changes"]] == ["0002-thirty.patch"]
    assert [offset["file"] for offset in queue.json("apply")["offsets"]] == ["0001-ten.patch"]


def test_fuzz_is_used_only_when_asked_for_and_says_where_the_hunk_went(queue):
    patch = queue.add("0001-twenty", {"numbers.txt": numbers(_20="twenty")})
    patch.write_bytes(re.sub(rb"index .*\n", b"", patch.read_bytes()))
    move_pin_by_hand(queue, {"numbers.txt": numbers(_18="stale")})
    before = queue.series()
    assert "patchq refresh" in queue.run("apply", code=1).stderr
    queue.run("refresh", code=1)
    queue.run("refresh", "--fuzz", "1", code=1)
    assert queue.series() == before
    assert "numbers.txt:19 with fuzz 2" in queue.run("refresh", "--fuzz", "2").stdout
    assert queue.read("numbers.txt") == numbers(_18="stale", _20="twenty")
    queue.assert_series_gives_worktree()


def test_fuzz_never_drops_a_line_that_the_patch_removes(queue):
    queue.add("0001-twenty", {"numbers.txt": numbers(_20="twenty")})
    move_pin_by_hand(queue, {"numbers.txt": numbers(_20="theirs")})
    queue.run("refresh", "--fuzz", "9", code=1)


@needs_gnu_patch
def test_fuzz_gives_the_file_that_gnu_patch_gives(tmp_path):
    """On files whose lines repeat, so that a hunk has several places."""
    seeded, outcomes = random.Random(0), []

    def edited(lines, new):
        lines = list(lines)
        for _ in range(2):
            index = seeded.randint(0, len(lines))
            lines[index : index + seeded.randint(0, 1)] = [f"{new} {index}\n"]
        return lines

    for _ in range(300):
        old = [f"{seeded.randint(1, 4)}\n" for _ in range(seeded.randint(4, 30))]
        text = "".join(difflib.unified_diff(old, edited(old, "ours"), "a/f", "b/f")).encode()
        target = "".join(edited(old, "theirs")).encode()
        remarks = Remarks()
        try:
            result = apply_hunks("x", read_patch("x", text).changes[0], target, remarks, fuzz=2)
        except PatchError:
            result = None
        if result is None or (remarks.fuzzed and not remarks.notes):
            write(tmp_path, {"f": target})
            gnu = subprocess.run(["patch", "-p1", "--fuzz=2", "--force"], input=text, cwd=tmp_path, capture_output=True)
            assert result == (None if gnu.returncode else (tmp_path / "f").read_bytes()), (text, target)
            outcomes.append(result is None)
    assert outcomes.count(False) > 50 and outcomes.count(True) > 20


@pytest.mark.parametrize("is_remote", [False, True])
def test_refresh_merges_from_the_files_that_a_patch_was_made_for(queue, is_remote):
    queue.add("0001-twenty", {"numbers.txt": numbers(_20="twenty")})
    queue.add("0002-ten", {"numbers.txt": numbers(_10="ten", _20="twenty")})
    pin = queue.advance_upstream({"numbers.txt": None, "moved.txt": numbers(_8="stale", _18="stale")})
    git(queue.upstream, "config", "uploadpack.allowFilter", "true")
    queue.configure(upstream=f'git = "{"file://" * is_remote}{queue.upstream}"\ncommit = "{pin}"')
    assert queue.json("refresh")["merged"] == ["0001-twenty.patch", "0002-ten.patch"]
    assert queue.read("moved.txt") == numbers(_8="stale", _10="ten", _18="stale", _20="twenty")
    queue.assert_series_gives_worktree()


def test_refresh_keeps_an_edit_in_the_work_tree(queue):
    queue.add("0001-twenty", {"numbers.txt": numbers(_20="twenty")})
    move_pin_by_hand(queue, {"numbers.txt": b"top\n" + NUMBERS})
    queue.run("apply")
    write(queue.worktree, {"src/a.c": "mine\n"})
    queue.start("refresh").communicate()
    assert queue.read("src/a.c") == b"mine\n"


@pytest.fixture
def broken(queue):
    queue.add("0001-a", {"src/a.c": "long a;\n"})
    queue.add("0002-twenty", {"numbers.txt": numbers(_20="our twenty", _35="fits")}, "Twenty\n\nThe reason.")
    queue.add("0003-b", {"src/b.c": "long b;\n"})
    move_pin_by_hand(queue, {"numbers.txt": numbers(_20="their twenty")})
    return queue


def test_edit_opens_a_patch_that_does_not_apply_as_a_conflict(broken):
    before = broken.series()
    assert "0002-twenty.patch" in broken.run("edit", "2", code=1).stderr
    marked = broken.read("numbers.txt")
    assert all(part in marked for part in (b"<<<<<<<", b"their twenty", b"our twenty", b"fits"))
    assert broken.series() == before and broken.json("status")["state"] == "conflict"

    write(broken.worktree, {"numbers.txt": numbers(_20="both", _35="fits")})
    broken.run("export")
    after = broken.series()
    assert b"-their twenty\n+both\n" in after["0002-twenty.patch"] and b"The reason." in after["0002-twenty.patch"]
    assert all(after[name] == before[name] for name in ("0001-a.patch", "0003-b.patch"))
    broken.assert_series_gives_worktree()
    broken.run("undo")
    assert broken.series() == before


def test_such_an_edit_can_be_given_up(broken):
    before = broken.series()
    broken.run("edit", "2", code=1)
    broken.run("rebase", "--abort")
    assert broken.series() == before and git(broken.worktree, "status", "--porcelain") == b""


def test_edit_behind_a_patch_that_does_not_apply_names_that_one(broken):
    assert "0002-twenty.patch" in broken.run("edit", "3", code=1).stderr
    assert broken.json("status")["state"] != "conflict"


def test_edit_stops_at_stale_context_even_where_it_merges(queue):
    queue.add("0001-twenty", {"numbers.txt": numbers(_20="twenty")})
    move_pin_by_hand(queue, {"numbers.txt": numbers(_17="stale")})
    assert "stale" in queue.run("edit", "1", code=1).stderr
    queue.run("rebase", "--continue")
    assert queue.read("numbers.txt") == numbers(_17="stale", _20="twenty")
    queue.assert_series_gives_worktree()
