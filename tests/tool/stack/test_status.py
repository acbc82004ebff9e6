from support.queue import commit, write


def states(status):
    return {patch["file"]: patch["state"] for patch in status["patches"]}


def test_before_the_first_apply_nothing_is_fetched_or_made(queue, tmp_path):
    queue.add("1-a", {"a": "x\n"})
    status = queue.json("status")
    assert (status["state"], status["pin"]["commit"]) == ("absent", queue.commit)
    assert states(status) == {"1-a.patch": "not applied"}
    assert not (tmp_path / "cache").exists() and not queue.worktree.exists()


def test_each_patch_is_compared_with_what_was_applied(queue):
    paths = [queue.add(f"{number}-{name}", {name: "x\n"}) for number, name in enumerate("abc", 1)]
    queue.run("apply")
    assert queue.json("status")["state"] == "current"
    paths[1].write_bytes(paths[1].read_bytes().replace(b"+x", b"+y"))
    paths[2].unlink()
    queue.add("4-d", {"d": "x\n"})
    status = queue.json("status")
    assert status["state"] == "stale"
    assert states(status) == {
        "1-a.patch": "applied",
        "2-b.patch": "changed",
        "3-c.patch": "removed",
        "4-d.patch": "not applied",
    }
    assert "Run `patchq apply`" in queue.run("status").stdout


def test_work_in_the_work_tree_is_listed(queue):
    queue.run("apply")
    commit(queue.worktree, {"src/a.c": "x\n"}, "My \x1b[31mcommit\n")
    write(queue.worktree, {"src/b.c": "x\n", "notes": "x\n", "build.log": "ignored\n"})
    status = queue.json("status")
    assert (status["state"], status["edited"], status["untracked"]) == ("edited", ["src/b.c"], ["notes"])
    assert r"My \x1b[31mcommit" in queue.run("status").stdout
