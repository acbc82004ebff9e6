"""`patchq report` on the runs of several targets."""

import pytest

from support.gate import TABLES, Gated, Page, numbers


@pytest.fixture
def queue(tmp_path):
    queue = Gated(tmp_path)
    queue.configure(TABLES + "[targets.gpu]\n[components.server]")
    script = "grep five numbers.txt && { test $PATCHQ_TARGET = cpu || grep thirty numbers.txt; }"
    queue.fix("1-anywhere", numbers(_5="five", _30="thirty"), script)
    queue.fix("2-gpu", {"b": "x\n"}, "test -e b", "Test-Needs: gpu")
    queue.fix("3-server", {"c": "x\n"}, "test -e c", "Test-Needs: server")
    return queue


def save(queue, name, *args, code=0):
    queue.run("check", "--prove", *args, "--save", f"../{name}", code=code)
    return f"../{name}"


def test_strict_fails_only_for_a_patch_that_ran_nowhere(queue):
    cpu = save(queue, "cpu", "--strict", code=1)
    gpu = [save(queue, f"gpu{k}", "--target=gpu", "--shard", f"{k}/2") for k in (1, 2)]
    server = save(queue, "server", "--with=server", "--needing=server")
    assert "not run  3-server.patch" in queue.run("report", cpu, *gpu, code=1).stdout
    queue.run("report", cpu, gpu[0], server, code=2)

    report = queue.json("report", cpu, *gpu, server, "--strict", "--html", "a.html", "--markdown", "a.md")
    assert report["targets"] == ["cpu", "gpu", "cpu with server"]
    assert [[own["verdict"] for own in patch["targets"]] for patch in report["patches"]] == [
        ["proven", "proven"],
        ["not run", "proven"],
        ["not run", "not run", "proven"],
    ]
    assert "#targets" in Page((queue.root / "a.html").read_text()).ids
    assert "| ` not run ` | ` not run ` | ` proven ` |\n" in (queue.root / "a.md").read_text()


def test_a_patch_that_no_run_took_has_run_nowhere(queue):
    server = save(queue, "server", "--with=server", "--needing=server")
    queue.run("report", server)
    assert "Patches: 2 not run, 1 proven." in queue.run("report", server, "--strict", code=1).stdout


def test_a_fault_on_one_target_is_not_hidden_by_another(queue):
    queue.fix("4-odd", {"d": "x\n"}, "test -e d -o $PATCHQ_TARGET = gpu")
    files = save(queue, "cpu"), save(queue, "gpu", "--target=gpu", code=1)
    assert "cpu: proven; gpu: vacuous" in queue.run("report", *files, code=1).stdout


def test_a_hunk_is_tested_if_it_is_on_any_target(queue):
    cpu, gpu = save(queue, "cpu", "--hunks"), save(queue, "gpu", "--hunks", "--target=gpu")
    assert len(queue.json("report", cpu)["findings"]) == 1
    assert queue.json("report", cpu, gpu)["findings"] == []


def test_reports_of_two_trees_are_refused(queue):
    cpu = save(queue, "cpu")
    queue.fix("4-new", {"d": "x\n"}, "test -e d")
    assert "`tree`" in queue.run("report", cpu, save(queue, "gpu", "--target=gpu"), code=2).stderr
