"""What a stopped rebase says, and what becomes of resolutions."""

import pytest

from support.queue import FILES, NUMBERS, Link, Queue, commit, functions, git, numbers, write


def outcomes(report):
    return [patch["outcome"] for patch in report["patches"]]


def moved(name, text=NUMBERS):
    return {"numbers.txt": None, name: text}


KINDS = {
    "both changed": ({"src/a.c": "ours\n"}, {"src/a.c": "theirs\n"}),
    "both added": ({"new": "ours\n"}, {"new": "theirs\n"}),
    "binary": ({"src/a.c": b"\0ours"}, {"src/a.c": b"\0theirs"}),
    "deleted upstream": ({"src/a.c": "ours\n"}, {"src/a.c": None}),
    "deleted by the patch": ({"src/a.c": None}, {"src/a.c": Link("b.c")}),
    "renamed upstream": ({"numbers.txt": numbers(_5="ours")}, moved("theirs", numbers(_5="theirs"))),
    "renamed by the patch": (moved("ours", numbers(_5="ours")), {"numbers.txt": numbers(_5="theirs")}),
    "renamed by both": (moved("ours"), moved("theirs")),
    "renamed by the patch, deleted upstream": (moved("ours"), {"numbers.txt": None}),
    "file against folder": ({"x": "a file\n"}, {"x/inner": "a folder\n"}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_conflict_says_what_kind_it_is(queue, kind):
    ours, theirs = KINDS[kind]
    queue.add("1-a", ours)
    result, status = queue.run("rebase", queue.advance_upstream(theirs), code=1), queue.run("status").stdout
    assert set(queue.json("status")["conflict_kinds"].values()) == {kind}
    assert f": {kind}" in result.stdout and f"({kind})" in result.stderr and f"({kind})" in status
    revives = kind.endswith("deleted upstream")
    assert ["brings back" in text for text in (result.stderr, status)] == [revives, revives]
    if revives:
        git(queue.worktree, "add", "--all")
        assert "brings back" in queue.run("rebase", "--continue").stderr


@pytest.mark.parametrize(("decision", "wakes"), [("--continue", 2), ("--skip", 1)])
@pytest.mark.parametrize(
    "theirs", [functions(tx="wake;\n", rx=""), functions(rx="", copy="wake;\n", tx="")], ids=["swapped", "copied"]
)
def test_a_look_alike_stops_with_both_places_and_the_user_decides(tmp_path, theirs, decision, wakes):
    queue = Queue(tmp_path, functions(rx="", tx=""))
    queue.add("1-wake", functions(rx="wake;\n", tx=""))
    said = queue.run("rebase", queue.advance_upstream(theirs), code=1).stderr
    for text in (said, queue.run("status").stdout):
        own, _, other = text.partition("the patch's place")[2].partition("a look-alike")
        assert "perhaps upstream already" in text and "wake;" not in own and "wake;" in other
    queue.run("rebase", decision)
    assert (queue.read("q.c").count(b"wake"), len(queue.series())) == (wakes, wakes - 1)
    assert (b"int rx()\n{\na;\nb;\nc;\nwake" in queue.read("q.c")) == (decision == "--continue")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (NUMBERS + b"int f()\n{ body }\n", b"int f()\n{ body }\n" + NUMBERS),
        (NUMBERS.replace(b"line 5\n", b""), NUMBERS.replace(b"line 5\n", b"") + b"line 5\n"),
    ],
    ids=["added elsewhere", "moved and not removed"],
)
def test_the_same_lines_in_another_place_are_asked_about(queue, ours, theirs):
    queue.add("1-a", {"numbers.txt": ours})
    report = queue.json("rebase", queue.advance_upstream({"numbers.txt": theirs}), code=1)
    assert len(report["patches"][0]["places"]) == 2


def test_a_change_that_a_later_patch_takes_back_is_not_upstream(queue):
    queue.add("1-a", {"numbers.txt": numbers(_5="ours")})
    queue.add("2-b", {"numbers.txt": numbers(_30="thirty")})
    target = queue.advance_upstream({"numbers.txt": numbers(_5="theirs", _30="thirty")})
    assert outcomes(queue.json("rebase", target, code=1))[0] == "conflict"


def test_what_a_resolution_empties_is_not_called_upstream(queue):
    queue.add("1-a", {"src/a.c": "ours\n"})
    queue.add("2-b", {"numbers.txt": numbers(_5="ours")})
    queue.add("3-c", {"numbers.txt": numbers(_5="ours", _30="thirty")})
    queue.run("rebase", queue.advance_upstream({"src/a.c": "theirs\n", "numbers.txt": numbers(_5="theirs")}), code=1)
    write(queue.worktree, {"src/a.c": "theirs\n"})
    queue.run("rebase", "--continue", code=1)
    write(queue.worktree, {"numbers.txt": numbers(_5="both", _30="thirty")})
    assert outcomes(queue.json("rebase", "--continue")) == ["skipped", "resolved", "skipped"]


@pytest.mark.parametrize("where", ["global", "work tree"])
def test_the_markers_are_in_the_users_style(queue, tmp_path, where):
    queue.add("1-a", {"numbers.txt": numbers(_5="ours")})
    queue.run("apply")
    file = tmp_path / "gitconfig" if where == "global" else queue.worktree / ".git/config"
    git(tmp_path, "config", "--file", file, "merge.conflictStyle", "diff3")
    target = queue.advance_upstream({"numbers.txt": numbers(_5="theirs")})
    queue.run("rebase", target, code=1, env={"GIT_CONFIG_GLOBAL": str(tmp_path / "gitconfig")})
    assert b"\nline 5\n=======\nours\n" in queue.read("numbers.txt").partition(b"|||||||")[2]
    assert "markers are left" in queue.run("rebase", "--continue", code=1).stderr


@pytest.mark.parametrize("way_back", ["undo", "abort"])
def test_the_same_conflict_is_offered_already_resolved(tmp_path, way_back):
    queue = Queue(tmp_path, FILES)
    queue.add("1-a", {"numbers.txt": numbers(_5="ours"), "src/a.c": "ours\n"})
    queue.run("rebase", queue.advance_upstream({"numbers.txt": numbers(_5="theirs"), "src/a.c": None}), code=1)
    write(queue.worktree, {"numbers.txt": numbers(_5="by hand"), "src/a.c": None, "src/b.c": "moved here\n"})
    for command in (["rebase", "--continue"], ["undo"]) if way_back == "undo" else (["rebase", "--abort"],):
        queue.run(*command)
    git(queue.worktree, "reflog", "expire", "--expire=all", "--all")
    git(queue.worktree, "gc", "--quiet", "--prune=now")

    later = queue.advance_upstream({"numbers.txt": numbers(_5="theirs", _30="later")})
    assert "as you resolved this conflict before" in queue.run("rebase", later, code=1).stderr
    queue.run("rebase", "--continue")
    assert (queue.read("numbers.txt"), queue.read("src/b.c")) == (numbers(_5="by hand", _30="later"), b"moved here\n")
    assert not (queue.worktree / "src/a.c").exists()
    queue.run("undo")
    queue.run("rebase", queue.advance_upstream({"numbers.txt": numbers(_5="another")}), code=1)
    assert b"<<<<<<<" in queue.read("numbers.txt")


def test_commits_made_during_a_conflict_keep_their_messages(queue):
    queue.add("1-a", {"src/a.c": "ours\n"})
    queue.run("rebase", queue.advance_upstream({"src/a.c": "theirs\n"}), code=1)
    commit(queue.worktree, {"src/a.c": "both\n"}, "Resolve\n\nThe reason.\n")
    ref = queue.run("rebase", "--continue").stderr.partition("kept in ")[2].partition(":")[0]
    assert b"The reason." in git(queue.worktree, "log", ref)
