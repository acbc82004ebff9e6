"""The verdicts of `check --prove`, with shell scripts for the build and the tests."""

import pytest

from support.gate import TABLES, Gated, message, numbers
from support.queue import ODD_NAME, Executable, Link, git_line, snapshot, write


@pytest.fixture
def queue(tmp_path):
    return Gated(tmp_path)


def test_each_verdict_and_the_users_work_is_left_alone(queue):
    queue.configure(TABLES + "timeout = 2\n[components.extra]")
    queue.fix("01-proven", numbers(_5="five"), "grep five numbers.txt")
    queue.fix("02-vacuous", {"src/a.c": "long a;\n"}, "true")
    queue.fix("03-failing", {"failing": "x\n"}, "echo said-by-the-test; false")
    queue.fix("04-broken", {"defined": "x\n"}, "test -e defined")
    queue.fix("05-feature", {"uses": "defined"}, "test -e uses", "Kind: feature")
    queue.add("06-waived", {"waived": "x\n"}, message("Test: none (a comment)"))
    queue.fix("07-absent", {"absent": "x\n"}, "false", "Test-Needs: extra")
    queue.fix("08-crash", {"crash": "x\n"}, "test -e crash || kill -SEGV $$")
    queue.fix("09-hang", {"hang": "x\n"}, "test -e hang || sleep 600")
    queue.run("apply")
    write(queue.worktree, {"numbers.txt": "edited by hand\n"})
    before, head = snapshot(queue.worktree), git_line(queue.worktree, "rev-parse", "HEAD")

    found = queue.prove(code=1)
    assert {name: (patch["verdict"], patch["reason"].partition(" (")[0]) for name, patch in found.items()} == {
        "proven": ("proven", "without it: exit status 1"),
        "vacuous": ("vacuous", "its tests pass without it"),
        "failing": ("failing", "exit status 1"),
        "broken": ("broken", "without it, the build fails"),
        "feature": ("feature", "its tests pass; it has no mutants to prove them by"),
        "waived": ("waived", "a comment"),
        "absent": ("not run", "needs --with extra"),
        "crash": ("proven", "without it: killed by signal 11"),
        "hang": ("proven", "without it: timed out after 2 s"),
    }
    assert queue.builds() == 1 + 5 + 1 + 1  # the whole series, each fix left out, the build that failed, the control
    assert (snapshot(queue.worktree), git_line(queue.worktree, "rev-parse", "HEAD")) == (before, head)
    assert not (queue.root / ".patchq/targets").exists()

    result = queue.run("check", "--prove", code=1)
    assert all(text in result.stderr and text not in result.stdout for text in ("said-by-the-test", "nothing defines"))
    assert "1 failing, 1 broken, 1 vacuous, 1 not run, 3 proven, 1 feature, 1 waived" in result.stdout
    queue.builds()
    assert queue.verdicts("proven", "feature", "waived", "absent").keys() == {"proven", "feature", "waived", "absent"}
    assert queue.verdicts("absent", "--strict", code=1) == {"absent": "not run"}
    assert queue.verdicts("feature", "waived", "--strict").keys() == {"feature", "waived"}
    assert queue.builds() == 0
    assert queue.verdicts("--needing", "extra", "--with", "extra", code=1) == {"absent": "failing"}


def test_a_neighbour_is_no_dependency_and_a_dependent_is_left_out_too(queue):
    queue.fix("1-base", numbers(_5="five"), "grep five numbers.txt")
    queue.fix("2-neighbour", numbers(_5="five", _7="seven"), "grep seven numbers.txt")
    queue.fix("3-on-top", numbers(_5="five and more", _7="seven"), "grep more numbers.txt")
    queue.fix("4-leans", {"leans": "x\n"}, "test -e leans && grep again leans")
    queue.fix("5-again", {"leans": "x again\n"}, "grep again leans")
    found = queue.prove(code=1)
    assert {name: (patch["verdict"], patch["left_out"]) for name, patch in found.items()} == {
        "base": ("proven", ["3-on-top.patch"]),
        "neighbour": ("proven", []),
        "on-top": ("proven", []),
        "leans": ("broken", ["5-again.patch"]),
        "again": ("proven", []),
    }
    assert found["base"]["reason"].endswith("left out with it: 3-on-top.patch")
    assert [(run["role"], run["outcome"]) for run in found["base"]["runs"]] == [
        ("with", "passed"),
        ("put back", "passed"),
        ("without", "failed"),
    ]
    # The controls are the whole series, and two with a patch put back.
    assert queue.builds() <= 1 + 5 + 3


def test_a_patch_is_left_out_of_a_file_that_was_renamed_since(queue):
    queue.fix("1-a", numbers(_5="five"), "test -e renamed || exit 0; grep five renamed")
    queue.add("2-b", {"numbers.txt": None, "renamed": numbers(_5="five")["numbers.txt"]}, message("Test: none (-)"))
    found = queue.prove()["a"]
    assert (found["verdict"], found["left_out"]) == ("proven", [])


def test_any_kind_of_change_can_be_left_out(queue):
    queue.fix("1-binary", {"data": b"\0\1"}, "test -e data")
    queue.fix("2-mode", {"src/a.c": Executable(b"int a;\n")}, "test -x src/a.c")
    queue.fix("3-link", {"src/b.c": Link("a.c")}, "test -L src/b.c")
    queue.fix("4-removal", {".gitignore": None}, "test ! -f .gitignore")
    queue.fix("5-latin", {ODD_NAME: "x\n"}, "ls caf*")
    queue.fix(
        "6-later", {"data": b"\0\2", "src/a.c": Executable(b"long a;\n"), ".gitignore/x": "x\n"}, "grep long src/a.c"
    )
    found = queue.prove()
    assert {patch["verdict"] for patch in found.values()} == {"proven"}
    assert [name for name, patch in found.items() if patch["left_out"]] == ["binary", "removal"]


def test_a_dependency_that_no_merge_can_see_is_declared(queue):
    queue.fix("1-defines", {"defined": "x\n"}, "test -e defined")
    queue.add("2-uses", {"uses": "defined"}, message("Test: none (-)"))
    assert "Depends-On:" in queue.prove(code=1)["defines"]["remedy"]
    queue.configure(TABLES + '[patches.uses]\ndepends = ["defines"]')
    found = queue.prove()["defines"]
    assert (found["verdict"], found["left_out"]) == ("proven", ["2-uses.patch"])


def test_a_patch_whose_absence_changes_nothing_is_vacuous_without_a_build(queue):
    queue.configure(TABLES + 'keep = ["*.check"]')
    queue.fix("1-a", {"src/a.check": "x\n"}, "test -e src/a.check")
    assert queue.verdicts(code=1) == {"a": "vacuous"} and queue.builds() == 1


def test_a_series_that_does_not_build_fails_every_patch_and_says_why_once(queue):
    queue.fix("1-a", {"uses": "nothing"}, "true")
    queue.fix("2-b", {"b": "x\n"}, "true")
    result = queue.run("check", "--prove", code=1)
    assert result.stdout.count("the build fails") == 2 and result.stderr.count("(log: .patchq/verdicts") == 1
    assert "1-a.patch" in result.stderr.partition("Patches that touch uses")[2] and queue.builds() == 1


def test_a_feature_is_proven_by_its_mutants(queue):
    queue.fix("1-feature", {"rules": "one\n\n\n\ntwo\n"}, "grep -x one rules", "Kind: feature")

    def mutant(name, text):
        write(queue.root, {f"mutants/{name}.patch": f"Why it is wrong.\n\n--- {text}"})

    mutant("one", "a/rules\n+++ b/rules\n@@ -1,2 +1,2 @@\n-one\n+none\n \n")
    queue.configure(TABLES + '[patches.feature]\nmutants = ["mutants/*.patch"]')
    assert queue.prove()["feature"]["reason"] == "1 of 1 mutants caught (by exit status alone)"
    mutant("two", "a/rules\n+++ b/rules\n@@ -4,2 +4,2 @@\n \n-two\n+three\n")
    found = queue.prove(code=1)["feature"]
    assert (found["verdict"], found["reason"]) == ("vacuous", "its tests pass with the mutant mutants/two.patch")
    mutant("two", "/dev/null\n+++ b/uses\n@@ -0,0 +1 @@\n+nothing\n")
    assert queue.verdicts(code=1) == {"feature": "broken"}
    mutant("two", "a/rules\n+++ b/rules\n@@ -4,2 +4,2 @@\n \n-stale\n+three\n")
    queue.configure(TABLES + '[patches.feature]\nmutants = ["mutants/*.patch", "absent.patch"]')
    assert queue.findings(code=1) == [("bad-mutant", "error", "1-feature.patch")] * 2


PYTESTS = {
    "uncollected": "import uncollected\ndef test_it(): pass",
    "skipping": "import pytest\npytest.importorskip('skipping')\ndef test_it(): pass",
    "partly": "import pytest\ndef test_a(): pass\ndef test_b(): pytest.importorskip('partly')",
    "inverse": """
import importlib.util, pytest
def test_a(): pass
def test_b(): pytest.skip() if importlib.util.find_spec('inverse') else 1 / 0""",
}


def test_what_pytest_does_not_collect_or_skips_proves_nothing(queue):
    queue.configure('[test]\ncommand = "pytest --tb=no -o pythonpath=\'\\"{source}\\"\' {tests}"')
    for number, (name, text) in enumerate(PYTESTS.items()):
        write(queue.root, {f"test_{name}.py": text})
        queue.add(f"{number}-{name}", {f"{name}.py": "#\n"}, message(f"Test: test_{name}.py"))
    write(queue.root, {"sub/conftest.py": "import shared", "sub/test_it.py": "def test_it(): pass"})
    queue.add("9-conftest", {"shared.py": "#\n"}, message("Test: sub/test_it.py"))
    assert queue.verdicts("--no-isolation", code=1, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}) == {
        "uncollected": "broken",
        "skipping": "not run",
        "partly": "vacuous",
        "inverse": "vacuous",
        "conftest": "broken",
    }


def test_pytest_stops_once_a_mutant_is_caught_by_a_case_that_is_not_skipped(queue):
    tests = """
import os, pytest
BROKEN = os.path.exists(os.environ["PATCHQ_SOURCE"] + "/broken")
def test_a(): 1 / 0 if BROKEN else pytest.skip()
def test_b(): assert not BROKEN
def test_c(): assert not BROKEN
"""
    write(queue.root, {"test_it.py": tests, "mutant.patch": "--- /dev/null\n+++ b/broken\n@@ -0,0 +1 @@\n+x\n"})
    queue.configure('[test]\ncommand = "pytest {tests}"\n[patches.a]\nmutants = ["mutant.patch"]')
    queue.add("1-a", {"a": "x\n"}, message("Test: test_it.py", "Kind: feature"))
    found = queue.prove("--no-isolation")["a"]
    assert (found["verdict"], found["runs"][-1]["reason"]) == ("proven", "2 of 2 failed, first test_a")


def test_a_crash_in_an_xdist_worker_is_shown_as_one(queue):
    test = "import os\ndef test_it(): os.path.exists(os.environ['PATCHQ_SOURCE'] + '/a') or os.kill(os.getpid(), 11)"
    write(queue.root, {"test_a.py": test})
    queue.configure('[test]\ncommand = "pytest --numprocesses=1 {tests}"')
    queue.add("1-a", {"a": "x\n"}, message("Test: test_a.py"))
    assert queue.prove("--no-isolation")["a"]["reason"] == "without it: 1 of 1 failed, first test_it, with a crash"


def test_a_checkout_that_was_cut_off_leaves_no_file_behind(queue):
    queue.fix("1-b", {"b": "x\n"}, "test -e b && test ! -e a")
    queue.prove()
    write(queue.root / ".patchq/proofs/cpu/vendor/engine", {"a": "x\n", ".git/index.lock": ""})
    assert queue.verdicts("--no-cache") == {"b": "proven"}


def test_what_was_built_from_a_file_that_is_gone_does_not_pass_for_it(queue):
    write(queue.root, {"build.sh": 'cp "$PATCHQ_SOURCE"/src/* "$PATCHQ_BUILD"'})
    queue.fix("1-a", {"src/new.c": "x\n"}, 'test -e "$PATCHQ_BUILD/new.c"')
    queue.fix("2-b", {"src/idle.c": "x\n"}, "true")
    assert queue.verdicts(code=1) == {"a": "proven", "b": "vacuous"}


def test_bytecode_does_not_outlive_its_source(tmp_path):
    queue = Gated(tmp_path, files={"m.py": "VALUE = 1\n"})
    # As if both trees were written within one second.
    queue.fix("1-a", {"m.py": "VALUE = 2\n"}, "touch -t 202001010000 m.py; python -c 'import m; assert m.VALUE == 2'")
    assert queue.verdicts(env={"PYTHONDONTWRITEBYTECODE": ""}) == {"a": "proven"}
