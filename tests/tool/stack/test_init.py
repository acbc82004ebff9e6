"""`init` starts a queue, adopts a patch folder as it is, or turns a fork into a series."""

import tomllib

import pytest

from support.queue import commit, git, git_line, numbers, write


@pytest.fixture
def bare(queue):
    (queue.root / "patchq.toml").unlink()
    queue.worktree = queue.root / "third_party" / "upstream"
    return queue


def settings(queue):
    return tomllib.loads((queue.root / "patchq.toml").read_text())


def test_a_new_queue_pins_upstreams_head_and_takes_a_first_patch(bare):
    assert "patchq apply" in bare.run("init", "--git", "../upstream").stdout
    assert settings(bare)["upstream"] == {"git": "../upstream", "commit": bare.commit, "tree": bare.tree}
    assert (bare.root / ".gitignore").read_text() == "/third_party/upstream/\n"
    bare.run("apply")
    commit(bare.worktree, {"new": "x\n"}, "Add a file\n")
    assert bare.json("export")["changes"] == [{"kind": "new", "file": "0001-add-a-file.patch", "was": ""}]
    assert "exists already" in bare.run("init", "--git", "../upstream", code=2).stderr


def test_a_folder_where_the_work_tree_would_go_is_adopted_untouched(bare):
    bare.patches = bare.root / "third_party" / "upstream" / "patches"
    bare.patches.mkdir(parents=True)
    bare.add("01-a", {"src/a.c": "mine\n"})
    before = bare.series()
    git(bare.upstream, "tag", "-a", "v1", "-m", "One")
    bare.advance_upstream({"src/a.c": "theirs\n"})
    write(bare.root, {".gitignore": b"build"})
    assert "--rev" in bare.run("init", "--git", bare.upstream.as_uri(), code=2).stderr
    bare.run("init", "--git", bare.upstream.as_uri(), "--rev", "v1")
    queue = {"patches": "third_party/upstream/patches", "worktree": "third_party/upstream-patched"}
    assert (settings(bare)["queue"], bare.series()) == (queue, before)
    assert (bare.root / ".gitignore").read_text() == "build\n/third_party/upstream-patched/\n"
    bare.worktree = bare.root / queue["worktree"]
    bare.run("apply")
    bare.assert_equals_fork()


def test_an_archive_is_recorded_with_its_hash_tree_and_commit(bare):
    git(bare.upstream, "archive", "--prefix=engine/", "-o", bare.root / "a.tar.gz", "HEAD")
    assert bare.json("init", "--archive", "a.tar.gz")["pin"] == {"commit": bare.commit, "tree": bare.tree}
    assert settings(bare)["upstream"]["archives"][0]["path"] == "a.tar.gz"
    bare.run("apply")
    bare.assert_equals_fork()


def test_a_fork_that_has_merged_upstream(bare):
    commit(bare.fork, {"numbers.txt": numbers(_5="ours")}, "[SYCL] First\n")
    shared = bare.advance_upstream({"numbers.txt": numbers(_5="theirs"), "src/b.c": "newer\n"})
    git(bare.fork, "pull", "--quiet", "--no-rebase", check=False)
    commit(bare.fork, {"numbers.txt": numbers(_5="both")}, "Merge\n")
    commit(bare.fork, {"src/a.c": "second\n"}, "Second\n")
    bare.advance_upstream({"later": "x\n"})
    started = bare.json("init", "--git", "../upstream", "--fork", "../fork")
    assert started["pin"]["commit"] == shared
    assert started["patches"][:2] == ["0001-sycl-first.patch", "0002-second.patch"]
    bare.run("apply")
    bare.assert_equals_fork()
    assert git_line(bare.worktree, "log", "-1", "--format=%an %s", "HEAD~2") == "Test Äuthor [SYCL] First"


def test_workflows_for_a_new_project_and_an_existing_one(bare):
    gate = bare.root / ".github/workflows/patchq-gate.yml"
    assert str(gate) in bare.json("init", "--git", "../upstream", "--ci", "github")["written"]
    gate.unlink()
    bare.run("init", "--ci", "github", cwd=bare.patches)
    assert "patchq check" in gate.read_text()


@pytest.mark.parametrize("preset", ["cmake", "llama.cpp"])
def test_a_new_projects_workflows_have_its_presets_settings(bare, preset):
    def workflows():
        return {file.name: file.read_text() for file in (bare.root / ".github/workflows").iterdir()}

    bare.run("init", "--git", "../upstream", "--preset", preset, "--ci", "github")
    first = workflows()
    assert "patchq check --prove" in first["patchq-gate.yml"]
    bare.run("init", "--ci", "github")
    assert workflows() == first


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        ([], 2, "Say where upstream is"),
        (["--git", "../upstream", "--rev", "nonsense"], 2, "no branch, tag or commit `nonsense`"),
        (["--git", "../nowhere"], 3, "cannot get upstream"),
        (["--git", "../upstream", "--worktree", "patches/tree"], 2, "lies inside"),
        (["--archive", "absent.tar"], 2, "there is no file"),
    ],
)
def test_a_failure_writes_nothing(bare, arguments, code, said):
    assert said in bare.run("init", *arguments, code=code).stderr
    assert [path.name for path in bare.root.rglob("*")] == ["patches"]
