import pytest

from support.gate import Gated, message, numbers
from support.queue import commit, git, git_line

WAIVED = message("Test: none (-)")


@pytest.fixture
def queue(tmp_path):
    return Gated(tmp_path)


@pytest.mark.parametrize("culprit", [0, 2, 3, 4, 11])
def test_the_first_patch_that_breaks_a_test_is_found_before_it_after_it_or_in_itself(queue, culprit):
    for number in range(12):
        files = {f"file{number}": "x\n"} | ({"spoiler": "x\n"} if number == culprit else {})
        queue.fix(f"{number}-p{number}", files, "test -e file3 && test ! -e spoiler")
    assert queue.json("bisect", "3")["first"] == f"{culprit}-p{culprit}.patch"
    assert queue.builds() <= 2 + 3 + 2 and not queue.worktree.exists()


def test_a_test_that_fails_by_chance_blames_no_patch(queue, tmp_path):
    queue.fix("1-a", {"a": "x\n"}, f"echo >> {tmp_path}/runs; test $(wc -l < {tmp_path}/runs) != 1")
    queue.add("2-b", {"b": "x\n"}, WAIVED)
    result = queue.json("bisect", "a")
    assert (result["first"], result["candidates"], result["unreliable"]) == (None, [], True)


def test_a_tree_that_does_not_build_is_skipped_unless_that_is_the_fault(queue):
    queue.fix("1-a", {"a": "x\n"}, "test ! -e spoiler")
    assert "nothing to find" in queue.run("bisect", "a").stdout
    queue.add("2-half", {"uses": "defined"}, WAIVED)
    assert "2-half.patch is the first patch that breaks the tests of 1-a.patch" in queue.run("bisect", "a").stdout
    queue.add("3-rest", {"defined": "x\n", "spoiler": "x\n"}, WAIVED)
    result = queue.json("bisect", "a")
    assert (result["first"], result["candidates"]) == (None, ["2-half.patch", "3-rest.patch"])
    assert [step["mark"] for step in result["steps"]] == ["bad", "good", "skipped"]
    assert "has no test to run" in queue.run("bisect", "half", code=2).stderr
    assert "either PATCH or --upstream" in queue.run("bisect", code=2).stderr


def test_the_first_upstream_commit_that_the_series_does_not_apply_to(queue):
    def upstream(files, subject):
        commit(queue.upstream, files, subject)
        return git_line(queue.upstream, "rev-parse", "HEAD")

    queue.add("1-a", {"src/a.c": "int a = 1;\n"}, WAIVED)
    queue.add("2-b", numbers(_20="twenty"), WAIVED)
    upstream({"src/b.c": "long b;\n"}, "Elsewhere")
    good = upstream(numbers(_2="two\nlines"), "Move the hunk")
    assert queue.json("bisect", "--upstream", "HEAD")["first"] is None
    first = upstream(numbers(_21="changed"), "Change its context")
    for number in range(5):  # a plain bisection would land on these, and miss the first
        upstream(numbers(_2=str(number)), "Put it back")
    upstream({"src/a.c": None}, "Remove the other file")
    git(queue.upstream, "tag", "v2")

    found = queue.json("bisect", "--upstream", "v2")
    assert (found["first"], found["subject"], found["last_good"]) == (first, "Change its context", good)
    assert (found["commits"], found["error"]["file"]) == (9, "2-b.patch")
    assert f"patchq rebase {first}" in queue.run("bisect", "--upstream", first[:8]).stdout
    assert "`v3`" in queue.run("bisect", "--upstream", "v3", code=2).stderr
    git(queue.upstream, "checkout", "--quiet", "--orphan", "other")
    upstream({}, "Another history")
    assert "does not descend from the pin" in queue.run("bisect", "--upstream", "other", code=2).stderr
