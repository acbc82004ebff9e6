"""`renumber` and `drop`, and taking any step back."""

import shutil

import pytest

from patchq.config import find_project
from patchq.stack.transaction.history import previous_pin
from support.queue import Link, commit, content_of, git, numbers, write


@pytest.fixture
def applied(queue):
    queue.add("0002-a", {"numbers.txt": numbers(_10="ten")}, "A\n")
    queue.add("0002-b", {"numbers.txt": numbers(_10="ten", _12="twelve")}, "B\n")
    queue.add("0007-c", {"src/a.c": "c\n"}, "C\n")
    queue.run("apply")
    return queue


def test_renumber_needs_no_upstream_and_keeps_every_byte(queue):
    files = {"02-a.patch": b"a", "02-b.diff": b"b", "9_c.patch": b"c", "d.patch": b"d"}
    write(queue.patches, files)
    shutil.rmtree(queue.upstream)
    queue.run("renumber")
    assert queue.series() == {"01-a.patch": b"a", "02-b.diff": b"b", "03_c.patch": b"c", "04-d.patch": b"d"}
    assert queue.json("renumber")["changes"] == []
    queue.run("undo")
    assert queue.series() == files


def test_subfolders_keep_their_own_numbers_and_true_series_files(queue):
    names = ["3-core.patch", "models/2-a.patch", "models/5-b.patch", "models/7-c.patch"]
    write(queue.patches, dict.fromkeys([*names, "models/off.patch"], "junk"))
    own = "# Models\n2-a.patch\noff.patch\n5-b.patch\n7-c.patch\n"
    write(queue.patches, {"series": "\n".join([*names, "# models/off.patch\n"]), "models/series": own})
    queue.run("drop", "b")
    queue.run("renumber")
    assert queue.series()["series"] == b"1-core.patch\nmodels/1-a.patch\nmodels/2-c.patch\n# models/off.patch\n"
    assert queue.series()["models/series"] == b"# Models\n1-a.patch\noff.patch\n2-c.patch\n"


@pytest.mark.parametrize("others", [{}, {"tests/sample.patch": "x\n"}])
def test_a_project_whose_last_patch_has_gone_works_in_a_new_clone(queue, tmp_path, others):
    queue.add("0001-a", {"a": "a\n"})
    git(queue.root, "init", "--quiet")
    commit(queue.root, others)
    git(queue.root, "mv", "patches", "fixes")
    queue.run("apply", code=2)
    git(queue.root, "commit", "--quiet", "--message=Move")
    queue.run("apply", code=2)
    git(queue.root, "reset", "--quiet", "--hard", "HEAD~")
    shutil.rmtree(queue.patches)
    queue.run("apply", code=2)
    git(queue.root, "commit", "--quiet", "--all", "--message=Drop")

    git(tmp_path, "clone", "--quiet", queue.root, "clone")
    clone = tmp_path / "clone"
    queue.run("apply", cwd=clone)
    queue.run("check", cwd=clone)
    commit(clone / "vendor/engine", {"b": "b\n"})
    queue.run("export", cwd=clone)
    assert (clone / "patches/0001-change.patch").is_file()


def test_renumber_leaves_work_where_it_is(applied):
    commit(applied.worktree, {"new": "x\n"}, "New\n")
    write(applied.worktree, {"src/b.c": "mine\n"})
    applied.run("renumber")
    assert applied.json("status")["state"] == "edited"
    assert [change["file"] for change in applied.json("export")["changes"]] == ["0004-new.patch"]
    assert applied.read("src/b.c") == b"mine\n"


def test_drop_refreshes_a_patch_that_had_it_as_context(applied):
    applied.configure('[patches.a]\nstatus = "Pending"\n\n# how we test\n[test]\ncommand = "true"')
    changes = applied.json("drop", "a")["changes"]
    assert [(c["kind"], c["file"]) for c in changes] == [("removed", "0002-a.patch"), ("changed", "0002-b.patch")]
    assert applied.read("numbers.txt") == numbers(_12="twelve")
    text = (applied.root / "patchq.toml").read_text()
    assert "Pending" not in text and "[patches" not in text and "# how we test\n[test]" in text
    applied.assert_series_gives_worktree()


def test_drop_names_the_patches_that_build_on_it(applied):
    applied.add("0008-d", {"src/a.c": "d\n"})
    before = applied.state()
    assert "0008-d.patch" in applied.run("drop", "c", code=1).stderr
    assert applied.state() == before
    applied.run("drop", "c", "d")
    assert applied.read("src/a.c") == b"int a;\n"


def test_drop_takes_out_a_patch_that_does_not_apply(applied):
    write(applied.patches, {"0003-bad.patch": "junk", "0004-worse.patch": "junk"})
    assert "0004-worse.patch" in applied.run("drop", "bad").stderr
    applied.run("drop", "worse")
    assert applied.json("status")["state"] == "current"


def test_every_kind_of_step_is_taken_back_in_turn(applied):
    target = applied.advance_upstream({"numbers.txt": b"top\n" + numbers(), "src/a.c": "c\n"})
    states = []
    for step in ("renumber", "export", "drop 1", "export", f"rebase {target}", "apply --to 2"):
        if step == "export":
            commit(applied.worktree, {f"new{len(states)}": "x\n"}, f"New {len(states)}\n")
        states.append(applied.state())
        applied.run(*step.split())
    assert previous_pin(find_project(applied.root)).commit == applied.commit
    git(applied.worktree, "reflog", "expire", "--expire=all", "--all")
    git(applied.worktree, "gc", "--quiet", "--prune=now")
    for state in reversed(states):
        applied.run("undo")
        assert applied.state() == state
    assert previous_pin(find_project(applied.root)) is None
    assert git(applied.worktree, "show", "refs/patchq/saved/1:new3") == b"x\n"
    assert applied.json("undo") == {"command": "apply", "files": [], "steps_left": 0}
    assert applied.read("numbers.txt") == numbers()
    assert "nothing to undo" in applied.run("undo", code=2).stderr


def test_undo_brings_back_what_force_saved(applied):
    commit(applied.worktree, {"committed": "x\n"})
    write(applied.worktree, {"src/b.c": "mine\n"})
    before = applied.state()
    applied.run("apply", "--force")
    applied.run("undo")
    assert applied.state() == before


LATER = {
    "patch": lambda queue: write(queue.patches, {"0002-b.patch": "mine"}),
    "patch in the dropped one's place": lambda queue: write(queue.patches, {"0002-a.patch": "mine"}),
    "edit": lambda queue: write(queue.worktree, {"src/b.c": "mine\n"}),
    "commit": lambda queue: commit(queue.worktree, {"src/b.c": "mine\n"}),
}


@pytest.mark.parametrize("kind", LATER)
def test_later_work_is_not_overwritten(applied, kind):
    applied.run("drop", "a")
    LATER[kind](applied)
    before = applied.state()
    applied.run("undo", code=4)
    assert applied.state() == before


def test_the_patch_files_come_back_though_the_work_tree_is_gone(applied):
    before = applied.series()
    applied.run("drop", "a")
    shutil.rmtree(applied.worktree)
    assert "patchq apply" in applied.run("undo").stderr
    assert applied.series() == before


def test_a_damaged_step_and_one_from_a_newer_patchq(applied):
    applied.run("drop", "a")
    step = applied.root / ".patchq/history/2/step.json"
    text, before = step.read_text(), applied.state()
    step.write_text(text.replace('"format": 1', '"format": 2'))
    assert "newer patchq" in applied.run("undo", code=2).stderr
    step.write_text(text[:-20])
    assert "is damaged" in applied.run("undo", code=3).stderr
    assert applied.state() == before


def test_a_patch_files_mode_and_its_being_a_link_are_kept(applied):
    shared = (applied.patches / "0007-c.patch").rename(applied.root / "shared.patch")
    write(applied.patches, {"0007-c.patch": Link("../shared.patch")})
    (applied.patches / "0002-b.patch").chmod(0o750)
    (applied.patches / "0002-a.patch").chmod(0o444)

    def forms():
        files = sorted(applied.patches.iterdir())
        return [(content_of(file) if file.is_symlink() else file.stat().st_mode & 0o777) for file in files]

    expected, before = forms(), applied.state()
    applied.run("renumber")
    applied.run("edit", "c")
    write(applied.worktree, {"src/a.c": "edited\n"})
    applied.run("export")
    assert forms() == expected and b"+edited" in shared.read_bytes()
    applied.run("drop", "a", "b", "c")
    assert shared.exists()
    for _ in range(4):
        applied.run("undo")
        assert forms() == expected
    assert applied.state() == before
