"""What spares a proof: the cache, --since and shards."""

import os
import shutil
from pathlib import Path
from unittest import mock

import pytest

import patchq
from support.gate import TABLES, Gated, message, numbers
from support.queue import Executable, Link, commit, git, git_line, write


@pytest.fixture
def queue(tmp_path):
    queue = Gated(tmp_path)
    queue.fix("1-a", numbers(_5="five"), "grep five numbers.txt")
    queue.fix("2-b", {"src/b.c": "int b = 1;\n"}, "grep 1 src/b.c && test ! -e spoiler")
    return queue


def append(path, text="# changed\n"):
    path.write_text(path.read_text() + text)


def test_a_verdict_is_kept_until_something_that_it_depends_on_changes(queue):
    def tested(*args, **env):
        with mock.patch.dict(os.environ, env):
            found = queue.prove(*args)
        assert {patch["verdict"] for patch in found.values()} == {"proven"}
        return "".join(name for name, patch in found.items() if not all(run["cached"] for run in patch["runs"]))

    write(queue.root, {"tests/helper": ""})
    assert tested() == "ab" and queue.builds() == 4
    patch = (queue.patches / "1-a.patch").rename(queue.patches / "0-a.patch")
    patch.write_text(patch.read_text().replace("goes wrong", "goes very wrong"))
    reports = [word for kind in ("html", "markdown", "junit", "save") for word in (f"--{kind}", f"out/{kind}")]
    assert tested(*reports) == tested(GITHUB_RUN_ID="7", SHLVL="9") == "" and queue.builds() == 0

    for changed in ("tests/b.sh", "README.md", "a.log", "patchq.toml"):
        with (queue.root / changed).open("a") as file:
            file.write("# changed\n")
        assert tested() == "ab"
    assert tested("--no-cache") == tested(ANY_VARIABLE="1") == "ab"
    queue.add("3-c", {"c": "x\n"}, message("Test: none (-)"))
    assert tested("a") == "a"


def test_inputs_and_variables_are_what_the_user_lists(queue):
    def is_cached(**env):
        with mock.patch.dict(os.environ, env):
            return all(run["cached"] for run in queue.prove("a")["a"]["runs"])

    queue.configure(TABLES + 'inputs = ["tests/support/**"]\nvariables = ["GITHUB_JOB"]')
    is_cached()
    write(queue.root, {"other.py": ""})
    assert is_cached(GITHUB_SHA="1") and not is_cached(GITHUB_JOB="1")
    write(queue.root, {"tests/support/deep/helper.py": ""})
    assert not is_cached()
    append(queue.root / "build.sh")
    assert not is_cached()


def test_a_linked_folder_and_the_file_that_holds_a_named_test_are_inputs(queue, tmp_path):
    write(tmp_path, {"outside/helper": ""})
    write(queue.root, {"linked": Link("../outside"), "run.sh": "sh tests/a.sh"})
    queue.configure(
        '[test]\ncommand = "sh run.sh {tests}"\n[patches.a]\ntests = "five"\n[patches.b]\ntests = "tests/a.sh"'
    )
    queue.commit_project()
    queue.prove("a")
    for file in (tmp_path / "outside/helper", queue.root / "tests/a.sh"):
        append(file)
        assert not any(run["cached"] for run in queue.prove("a")["a"]["runs"])


def test_an_unwanted_failure_is_tried_again_and_so_is_a_run_whose_inputs_moved(queue):
    append(queue.root / "tests/a.sh", 'test $? = 0 && test -z "$FLAKE"')
    assert queue.verdicts("a", env={"FLAKE": "1"}, code=1) == {"a": "failing"}
    assert queue.verdicts("a") == {"a": "proven"}
    append(queue.root / "build.sh", 'echo x >> "$OLDPWD/written"')
    assert "written changed while the tests ran" in queue.run("check", "--prove", "a").stderr
    (queue.root / "written").unlink()
    assert not any(run["cached"] for run in queue.prove("a")["a"]["runs"])


def test_a_program_on_the_path_is_an_input(queue, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    write(tmp_path, {"bin/cc": Executable(f"#!/bin/sh\ncat {tmp_path}/version\n".encode()), "version": "1"})
    queue.prove("a")
    write(tmp_path, {"version": "2"})  # behind a wrapper that stays the same
    assert not queue.prove("a")["a"]["runs"][0]["cached"]


def test_a_moved_project_or_a_deleted_store_costs_only_time(queue):
    queue.prove("a")
    shutil.rmtree(queue.root / ".patchq/gate.git")
    assert queue.verdicts("b") == {"b": "proven"}
    queue.root = queue.root.rename(queue.root.with_name("moved"))
    assert queue.verdicts("--no-cache") == {"a": "proven", "b": "proven"}


def test_since_proves_what_a_change_affects(queue):
    def since(code=0):
        found = queue.verdicts("--since", "HEAD", code=code)
        git(queue.root, "reset", "--quiet", "--hard")
        git(queue.root, "clean", "--quiet", "--force")
        git(queue.fork, "reset", "--quiet", "--hard", top)
        return found

    assert "git finds no commit" in queue.run("check", "--prove", "--since", "HEAD", code=2).stderr
    queue.commit_project()
    top = git_line(queue.fork, "rev-parse", "HEAD")
    write(queue.root, {"README.md": "a test may read it"})
    assert since().keys() == {"a", "b"} and queue.builds()
    (queue.patches / "2-b.patch").rename(queue.patches / "5-b.patch")
    append(queue.root / "patchq.toml", '[check.rules]\noffset = "off"')
    assert since() == {} and queue.builds() == 0

    append(queue.root / "tests/b.sh")
    assert since().keys() == {"a", "b"}
    append(queue.root / "patchq.toml", '[ci]\ninstall = "../another-patchq"')
    assert since().keys() == {"a", "b"}
    append(queue.root / "patchq.toml", '[patches.a]\nkind = "feature"')
    assert since() == {"a": "feature"}
    append(queue.root / "build.sh")
    assert since().keys() == {"a", "b"}
    queue.fix("3-c", numbers(_5="five", _30="thirty"), "grep thirty numbers.txt")
    assert since().keys() == {"a", "c"}  # they touch the same file
    queue.fix("3-c", {"spoiler": "x\n"}, "test -e spoiler")
    assert since(code=1) == {"b": "failing", "c": "proven"}


@pytest.mark.parametrize("inputs", ["", 'inputs = ["../common/**"]', 'inputs = ["link"]'])
def test_an_input_may_be_anywhere_in_a_larger_repository(queue, tmp_path, inputs):
    write(tmp_path, {".gitignore": "/upstream\n/fork\n/cache\n", "common/wanted": "five\n"})
    write(queue.root, {"build.sh": "", "link": Link("../common")} if "link" in inputs else {"build.sh": ""})
    write(queue.root, {"tests/a.sh": 'grep -f ../common/wanted "$PATCHQ_SOURCE/numbers.txt"'})
    queue.configure(TABLES + inputs)
    git(tmp_path, "init", "--quiet")
    git(tmp_path, "add", "--all")
    git(tmp_path, "commit", "--quiet", "--message=All")
    assert queue.verdicts("a") == {"a": "proven"}
    write(tmp_path, {"common/wanted": "line\n"})
    assert queue.verdicts("a", code=1) == queue.verdicts("a", "--since", "HEAD", code=1) == {"a": "vacuous"}


@pytest.mark.parametrize("path", ["docs/wanted.txt", "ignored/wanted", ".github/wanted"])
def test_a_fixture_counts_wherever_it_is_kept(queue, path):
    write(queue.root, {path: "five\n", "tests/a.sh": f'grep -f {path} "$PATCHQ_SOURCE/numbers.txt"'})
    git(queue.root, "init", "--quiet")
    write(queue.root, {".gitignore": "/ignored\n"})
    queue.prove("a")
    assert queue.prove("a")["a"]["runs"][0]["cached"]
    write(queue.root, {path: "line\n"})
    assert queue.verdicts("a", code=1) == {"a": "vacuous"}


def test_another_patchq_runs_the_tests_again(queue, tmp_path):
    other = shutil.copytree(Path(patchq.__file__).parent, tmp_path / "other" / "patchq")
    env = {"PYTHONPATH": str(other.parent)}
    queue.prove("a", env=env)
    assert queue.prove("a", env=env)["a"]["runs"][0]["cached"]
    append(other / "lab/outcome.py")
    assert not queue.prove("a", env=env)["a"]["runs"][0]["cached"]


@pytest.mark.parametrize(
    ("command", "value", "keep"),
    [("sh {source}/{tests}", "t/a.sh", ""), ("sh {source}/t/{tests}.sh", "a", "docs"), ("sh run.sh {tests}", "a", "")],
)
def test_since_follows_a_test_that_another_patch_brings_into_the_tree(tmp_path, command, value, keep):
    queue = Gated(tmp_path, files={"lib": "upstream\n", "t/a.sh": "true\n"})
    write(queue.root, {"run.sh": 'sh "$PATCHQ_SOURCE/t/$1.sh"'})
    queue.configure(f'[test]\ncommand = "{command}"\nkeep = {[keep] if keep else []}')
    queue.add("1-a", {"lib": "ours\n"}, message(f"Test: {value}"))
    brings = queue.add("2-t", {"t/a.sh": 'grep -q ours "$PATCHQ_SOURCE/lib"\n'}, message("Test: none (a test)"))
    queue.commit_project()
    brings.unlink()
    assert queue.verdicts("--since", "HEAD", code=1) == {"a": "vacuous"}


def test_since_notices_a_dependency_or_a_mutant_that_has_gone(queue):
    queue.add("3-uses", {"uses": "defined"}, message("Test: none (-)"))
    queue.fix("0-defines", {"defined": "x\n"}, "test -e defined")
    write(queue.root, {f"m/{n}.patch": f"--- /dev/null\n+++ b/spoiler\n@@ -0,0 +1 @@\n+{n}\n" for n in "12"})
    tables = TABLES + 'inputs = []\n[patches.b]\nmutants = ["m/*.patch"]\n'
    queue.configure(tables + '[patches.uses]\ndepends = ["defines"]')
    queue.commit_project()
    (queue.root / "m/2.patch").unlink()
    assert queue.verdicts("--since", "HEAD") == {"b": "proven"}
    queue.configure(tables)
    assert queue.verdicts("--since", "HEAD", code=1)["defines"] == "broken"


def test_shards_share_the_patches_and_merge_into_the_whole(queue, tmp_path):
    queue.add("3-waived", {"c": "x\n"}, message("Test: none (-)"))
    queue.fix("4-vacuous", {"d": "x\n"}, "true")
    shards = [str(tmp_path / f"{number}.json") for number in (1, 2)]
    assert queue.verdicts("--shard", "1/2", "--save", shards[0], code=1).keys() == {"a", "vacuous"}
    assert queue.verdicts("--shard", "2/2", "--save", shards[1]).keys() == {"b", "waived"}
    merged, whole = queue.json("report", *shards[::-1], cwd=tmp_path, code=1), queue.json("check", "--prove", code=1)
    for run in (run for patch in whole["patches"] for run in patch["runs"] + patch["controls"]):
        run["cached"] = False
    assert merged == whole

    first = Path(shards[0]).read_text()
    Path(shards[0]).write_text(first.replace('"suite": false', '"suite": true'))
    assert "no shard ran upstream's suite" in queue.run("report", *shards, code=2).stderr
    queue.run("check", "--prove", "a", "b", "--shard", "1/2", "--save", shards[0])
    assert "differ in `chosen`" in queue.run("report", *shards, code=2).stderr
    assert "each of 1 to 2 is needed" in queue.run("report", shards[1], code=2).stderr
    (queue.patches / "4-vacuous.patch").unlink()
    queue.run("check", "--prove", "--shard", "1/2", "--save", shards[0])
    assert "differ in `tree`" in queue.run("report", *shards, code=2).stderr
    assert "is not JSON" in queue.run("report", "patchq.toml", code=2).stderr
    assert "is not K/N" in queue.run("check", "--shard", "3/2", code=2).stderr


def test_a_patch_that_was_proven_at_the_old_pin_is_probably_fixed_upstream(tmp_path):
    queue = Gated(tmp_path)
    queue.fix("1-fixed", numbers(_5="guarded"), "grep -r guarded numbers.txt src")
    queue.fix("2-idle", {"idle": "x\n"}, "true")
    assert not any(patch["fixed_upstream"] for patch in queue.prove(code=1).values())
    queue.commit_project()
    commit(queue.upstream, {"src/a.c": "int a; /* guarded in another way */\n"})
    queue.commit = git_line(queue.upstream, "rev-parse", "HEAD")
    queue.configure(TABLES)
    for _ in range(2):
        found = queue.prove(code=1)
        assert [(p["verdict"], p["fixed_upstream"]) for p in found.values()] == [("vacuous", True), ("vacuous", False)]
    assert "probably fixed upstream" in found["fixed"]["reason"] and "patchq drop" in found["fixed"]["remedy"]

    shutil.rmtree(queue.root / ".patchq")  # as on a new CI runner
    assert queue.prove("fixed", "--since", "HEAD", code=1)["fixed"]["fixed_upstream"]


def test_a_rebase_is_enough_to_suspect_a_fix_upstream(tmp_path):
    queue = Gated(tmp_path)
    queue.fix("1-fixed", numbers(_5="guarded"), "grep -r guarded numbers.txt src")
    queue.run("rebase", queue.advance_upstream({"src/a.c": "int a; /* guarded in another way */\n"}))
    assert queue.prove(code=1)["fixed"]["fixed_upstream"]
    queue.run("undo")
    assert queue.prove()["fixed"]["verdict"] == "proven"
