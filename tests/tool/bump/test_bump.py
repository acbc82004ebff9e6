import math

import pytest

from support.gate import BUILD, MARKUP_SUBJECT, TABLES, Gated, message, numbers
from support.queue import commit, git, git_line, snapshot, write

SUITE = TABLES + 'suite = "sh {source}/suite.sh {junit}"\n'


class Following(Gated):
    """A queue of one proven patch, whose test also fails where upstream has a file `regression`."""

    def __init__(self, folder, **options):
        super().__init__(folder, **options)
        write(self.root, {"build.sh": BUILD + f'echo "$PATCHQ_COMMIT $PATCHQ_REV" >> {folder}/pins\n'})
        self.fix("1-five", numbers(_5="line five"), "grep -q five numbers.txt && test ! -e regression")

    def history(self, length, **changes):
        """Add commits to upstream, and return them by position. `_3=files` gives the third its change."""
        commits = [git_line(self.upstream, "rev-parse", "HEAD")]
        for position in range(1, length + 1):
            files = {"notes": f"{commits[-1]}\n"} | changes.get(f"_{position}", {})
            commit(self.upstream, files, f"Step {position}")
            commits.append(git_line(self.upstream, "rev-parse", "HEAD"))
        return commits

    def pin(self):
        return self.json("status")["pin"]["commit"]


@pytest.fixture
def queue(tmp_path):
    return Following(tmp_path)


def test_it_reaches_the_head_in_one_step_and_says_what_it_found(queue, tmp_path):
    queue.fix("2-taken", {"src/a.c": "long a;\n"}, "grep -q long src/a.c")
    queue.fix("3-fixed", {"mended": "x\n"}, "test -e mended || test -e cured", "Depends-On: taken")
    queue.add("4-untested", {"other": "x\n"}, message("Test: none (prose)"))
    queue.configure(TABLES + '[patches.taken]\nstatus = "Submitted"')
    queue.history(2, _1={"src/a.c": "long a;\n"}, _2={"cured": "x\n"})
    commit(queue.upstream, numbers(_30="thirty"), MARKUP_SUBJECT)
    head = git_line(queue.upstream, "rev-parse", "HEAD")
    queue.run("apply")
    before = queue.state()

    assert queue.json("bump", "--dry-run")["new"] == head and queue.state() == before
    queue.builds()
    result = queue.json("bump", "--markdown", tmp_path / "text.md")
    assert (queue.builds(), queue.pin(), result["blocker"]) == (0, head, None)
    fates = [(patch["outcome"], patch["fixed_upstream"]) for patch in result["patches"]]
    assert fates == [("clean", False), ("upstream", False), ("clean", True), ("clean", False)]
    assert [touch["subject"] for touch in result["touching"]] == ["Step 1", MARKUP_SUBJECT]
    text = (tmp_path / "text.md").read_text()
    assert f"`` {MARKUP_SUBJECT.replace('|', chr(92) + '|')} ``" in text and "probably fixed upstream" in text
    assert "the tests of 4-untested.patch: prose" in text.partition("### Not checked")[2].partition("###")[0]
    assert b"Depends-On" not in b"".join(queue.series().values())
    queue.assert_series_gives_worktree()
    assert "bump" in queue.run("undo").stdout and queue.state() == before


@pytest.mark.parametrize(
    ("kind", "change", "named"),
    [
        ("conflict", numbers(_5="line V"), {"patch": "1-five.patch", "files": ["numbers.txt"]}),
        ("build", {"uses": "gone"}, {"error": "uses:1: error: nothing defines it"}),
        ("test", {"regression": "x\n"}, {"patch": "1-five.patch", "test": "tests/five.sh"}),
    ],
)
def test_the_blocker_is_found_with_few_builds(queue, kind, change, named):
    commits = queue.history(16, _11=change)
    result = queue.json("bump", code=1)
    assert result["blocker"].items() >= ({"commit": commits[11], "subject": "Step 11", "kind": kind} | named).items()
    assert queue.pin() == commits[10]
    proofs, repeats = 2, 1
    assert queue.builds() <= proofs + (1 if kind == "conflict" else math.log2(16) + 3 + repeats)


def test_a_conflict_that_upstream_has_reverted_is_not_blamed(queue):
    commits = queue.history(8, _2=numbers(_5="line V"), _6=numbers(), _7=numbers(_5="line v"))
    assert queue.json("bump", code=1)["blocker"]["commit"] == commits[7] and queue.pin() == commits[6]


def test_a_pin_just_before_a_failure_that_upstream_has_mended_does_not_stay_there(queue):
    commits = queue.history(10, _1={"regression": "x\n"}, _7={"regression": None}, _9={"regression": "x\n"})
    assert queue.json("bump", code=1)["blocker"]["commit"] == commits[9] and queue.pin() == commits[8]


def test_a_backport_that_upstream_reverts_is_not_dropped_on_the_way(queue):
    commits = queue.history(2, _2={"src/a.c": "long a;\n"})
    queue.add("2-long", {"src/a.c": "long a;\n"}, message("Test: none (x)", f"Upstream-Status: Backport {commits[2]}"))
    git(queue.upstream, "revert", "--no-edit", commits[2])
    assert queue.json("bump", code=1)["blocker"]["subject"].startswith("Revert")
    assert queue.pin() == commits[1] and "2-long.patch" in queue.series()


def test_a_case_that_goes_missing_blocks_and_is_not_taken_for_a_fix(tmp_path):
    queue = Gated(tmp_path)
    case = "<testcase name='five'>$(grep -q five numbers.txt || echo '<failure/>')</testcase>"
    report = f"<testsuite><testcase name='a'/>$(test -e unlisted || echo \"{case}\")</testsuite>"
    queue.fix("1-five", numbers(_5="line five"), f'echo "{report}" > "$PATCHQ_JUNIT"')
    queue.run("check", "--prove")
    commit(queue.upstream, {"unlisted": "x\n"}, "Unlist")
    blocker = queue.json("bump", code=1)["blocker"]
    assert (blocker["kind"], blocker["subject"]) == ("test", "Unlist") and "five is missing" in blocker["summary"]
    queue.run("rebase", "HEAD")
    said = queue.run("check", "--prove", code=1).stdout
    assert "vacuous" in said and "fixed upstream" not in said
    assert "1-five.patch is vacuous" in " ".join(queue.json("bump")["gate_errors"])


def test_commits_that_fail_in_another_way_are_passed_over(queue):
    commits = queue.history(24, _5={"uses": "gone"}, _13={"regression": "x\n"}, _20={"uses": None}, _23=numbers(_3="x"))
    found = queue.json("bisect", "--upstream", "HEAD")
    assert (found["first"], found["last_good"], found["blocker"]["kind"]) == (commits[20], commits[4], "test")
    assert queue.builds() < 15 and queue.pin() == commits[0] and found["error"] is None
    result = queue.json("bump", code=1)
    assert result["blocker"]["candidates"] == commits[5:21]
    assert [(other["kind"], other["commit"]) for other in result["other_blockers"]] == [("build", commits[5])]
    assert queue.pin() == commits[4]


@pytest.mark.parametrize(
    ("script", "doubt"),
    [("echo >> RUNS; test $(($(wc -l < RUNS) % 3)) != 1", "unreliable"), ("false", "at the pin too")],
)
def test_no_commit_is_blamed_for_what_is_not_its_doing(queue, tmp_path, script, doubt):
    queue.fix("2-other", {"b": "x\n"}, script.replace("RUNS", f"{tmp_path}/runs"))
    commits = queue.history(4)
    blocker = queue.json("bump", code=1)["blocker"]
    assert blocker["commit"] is None and doubt in blocker["doubt"] and queue.pin() == commits[0]
    if script == "false":
        queue.run("bump", commits[0], code=1)


def test_only_tags_are_landed_on_and_each_is_built_under_its_name(queue, tmp_path):
    commits = queue.history(7, _5={"regression": "x\n"})
    for position, name in ((2, "v1"), (3, "nightly"), (6, "v2")):
        git(queue.upstream, "tag", "--message=Release", name, commits[position])
    result = queue.json("bump", "--tags", "v*", code=1)
    assert (result["target"], result["blocker"]["commit"], queue.pin()) == (commits[6], commits[5], commits[2])
    assert 'rev = "v1"' in (queue.root / "patchq.toml").read_text()
    assert (tmp_path / "pins").read_text().endswith(f"{commits[2]} v1\n")
    assert not queue.json("bump", commits[4], "--tags", "v*")["moved"]
    assert "no tag" in queue.run("bump", "--tags", "w*", code=2).stderr


def suite(**cases):
    """A suite with a report, whose cases pass where their commands do."""
    rows = (
        f'echo "<testcase name=\'{name}\'>$({test} || echo "<failure/>")</testcase>"' for name, test in cases.items()
    )
    body = "\n".join(['cd "$PATCHQ_SOURCE"; { echo "<testsuite>"', *rows, 'echo "</testsuite>"; } > "$1"'])
    return {"suite.sh": f'{body}\n! grep -q failure "$1"\n'}


@pytest.mark.parametrize("new", [{"clash": "grep -q 'line 5' numbers.txt"}, {"sound": "false"}])
def test_the_suite_blocks_for_a_test_that_gets_worse_and_not_for_one_that_never_passed(tmp_path, new):
    cases = {"sound": "true", "other": "true", "red": "false"}
    queue = Following(tmp_path, files=numbers() | suite(**cases))
    queue.configure(SUITE)
    commits = queue.history(4, _3=suite(**cases | new))
    blocker = queue.json("bump", code=1)["blocker"]
    assert (blocker["kind"], blocker["commit"], blocker["test"]) == ("suite", commits[3], *new)
    assert queue.pin() == commits[2]


def test_a_proposal_is_taken_up_to_the_commit_that_breaks_something_else(queue):
    commits = queue.history(6, _2=numbers(_5="row 5"), _5={"regression": "x\n"})
    result = queue.json("bump", code=1)
    assert (result["blocker"]["kind"], result["blocker"]["commit"], queue.pin()) == ("test", commits[5], commits[4])
    assert [each["by"] for each in result["resolutions"]] == ["proposal"] and b"row five\n" in queue.read("numbers.txt")


def test_a_proposal_that_fails_its_test_makes_the_conflict_the_blocker(queue):
    write(queue.root, {"tests/five.sh": 'grep -q "line five" "$PATCHQ_SOURCE/numbers.txt"'})
    commits = queue.history(4, _2=numbers(_5="row 5"))
    blocker = queue.json("bump", code=1)["blocker"]
    assert (blocker["kind"], blocker["commit"], queue.pin()) == ("conflict", commits[2], commits[1])
    assert "+row five" in (queue.root / blocker["attempts"][0]["saved"] / "attempt.diff").read_text()


def test_the_test_of_a_dropped_patch_must_pass_and_no_case_may_begin_to_be_skipped(queue):
    cases = "<testcase name='a'/><testcase name='b'>$(cat off)</testcase><testcase name='gpu'><skipped/></testcase>"
    write(queue.root, {"cases.sh": f'cd "$PATCHQ_SOURCE"; echo "<testsuite>{cases}</testsuite>" > "$PATCHQ_JUNIT"'})
    queue.configure(TABLES + '[patches.five]\ntests = ["tests/five.sh", "cases.sh"]')
    commits = queue.history(3, _1=numbers(_5="line five"), _2={"off": "<skipped/>"}, _3={"regression": "x\n"})
    result = queue.json("bump", code=1)
    found = [(blocker["commit"], blocker["test"]) for blocker in (result["blocker"], *result["other_blockers"])]
    assert found == [(commits[3], "tests/five.sh"), (commits[2], "cases.sh")]
    assert (queue.pin(), queue.series()) == (commits[1], {}) and "is dropped" in result["blocker"]["summary"]


def test_nothing_moves_on_evidence_that_is_about_something_else(queue):
    commits = queue.history(1)
    queue.run("apply")
    write(queue.worktree, {"src/b.c": "mine\n"})
    queue.run("bump", code=4)
    assert queue.builds() == 0
    queue.run("apply", "--force")

    test = (queue.root / "tests/five.sh").read_text()
    write(queue.root, {"tests/five.sh": "grep -q five vendor/engine/numbers.txt"})
    assert "names the work tree" in queue.run("bump", code=2).stderr
    write(queue.root, {"tests/five.sh": f"echo '# edited meanwhile' >> build.sh\n{test}"})
    files = snapshot(queue.worktree)
    assert "build.sh" in queue.run("bump", code=4).stderr
    assert queue.pin() == commits[0] and snapshot(queue.worktree) == files
