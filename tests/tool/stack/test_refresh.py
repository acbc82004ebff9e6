"""Patches that no longer fit exactly: `refresh`, and `edit` of one that does not apply."""

import random
import subprocess

import pytest

from support.queue import NUMBERS, Queue, git, needs_gnu_patch, numbers, write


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
    queue.add("0001-twenty", {"numbers.txt": numbers(_20="twenty")})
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
@pytest.mark.parametrize("seed", range(8))
def test_fuzz_gives_the_file_that_gnu_patch_gives(tmp_path, seed):
    seeded, queue = random.Random(seed), Queue(tmp_path)
    places = [seeded.randint(5, 12), seeded.randint(26, 35)]
    patch = queue.add("0001-ours", {"numbers.txt": numbers(**{f"_{n}": f"our {n}\nand more" for n in places})})
    stale = {f"_{n + seeded.choice([-3, -2, 2, 3])}": "stale" for n in places}
    move_pin_by_hand(queue, {"numbers.txt": b"top\n" * seeded.randint(0, 4) + numbers(**stale)})
    subprocess.run(["patch", "-p1", "--fuzz=2", "--batch", "-i", patch], cwd=queue.upstream, check=True)
    queue.run("refresh", "--fuzz", "2")
    assert queue.read("numbers.txt") == (queue.upstream / "numbers.txt").read_bytes()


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
