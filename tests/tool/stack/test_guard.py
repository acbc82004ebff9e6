"""What the transaction refuses, saves and takes back, whatever command uses it."""

import os
import shutil
import subprocess
import sys

import pytest

from patchq.config import find_project
from patchq.errors import WouldLoseWorkError
from patchq.readings import read_input
from patchq.reporter import Reporter
from patchq.stack.transaction.step import Step
from patchq.stack.transaction.transaction import transaction
from patchq.stack.writeback.project_file import new_file
from support.queue import commit, git, numbers, write


def overwrite(queue, *, read=False, meanwhile=None):
    """Be a new command that writes and stages the file `a`, with no guard of its own."""
    path = queue.root / "a"
    with transaction(find_project(queue.root), Reporter()) as change:
        if read:
            read_input(path)
        write(queue.root, meanwhile or {})
        change.commit(Step("new", None, None), {path: new_file(b"theirs\n")}, stage=[path])


@pytest.fixture
def project(queue):
    git(queue.root, "init", "--quiet")
    commit(queue.root, {"a": "committed\n"})
    return queue


@pytest.mark.parametrize("kind", ["edited", "untracked", "assume-unchanged", "changed since it was read"])
def test_the_users_file_is_refused(project, kind):
    if kind == "untracked":
        git(project.root, "rm", "--quiet", "--cached", "a")
    elif kind == "assume-unchanged":
        git(project.root, "update-index", "--assume-unchanged", "a")
    with pytest.raises(WouldLoseWorkError):
        overwrite(project, read=kind.startswith("changed"), meanwhile={"a": "mine\n"})
    assert (project.root / "a").read_text() == "mine\n"


@pytest.mark.parametrize("read", [False, True])
def test_what_is_only_staged_is_saved_and_undo_stages_it_again(project, read):
    write(project.root, {"a": "mine\n"})
    git(project.root, "add", "a")
    write(project.root, {"a": "later\n"} if read else {})
    overwrite(project, read=read)
    assert git(project.root, "show", ":a") == b"theirs\n"
    assert [path.read_text() for path in project.root.glob(".patchq/saved/1/*")] == ["mine\n"]
    project.run("undo")
    assert git(project.root, "show", ":a") == b"mine\n"


def test_a_step_that_cannot_write_a_file_is_taken_back(queue):
    queue.add("0002-a", {"a": "a\n"})
    queue.add("0003-b", {"b": "b\n"})
    queue.run("apply")
    (queue.patches / ".0002-b.patch.partial").mkdir()  # which stops root too, as a read-only folder would not
    before = queue.state()
    queue.run("renumber", code=3)
    assert queue.state() == before and queue.json("status")["state"] == "current"


@pytest.mark.skipif(os.getuid() == 0 and not shutil.which("setpriv"), reason="no folder is read-only for root")
def test_a_read_only_folder_in_the_work_tree_leaves_nothing_half_done(queue):
    def run(*args, setup=""):
        limits = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []
        script = f"import os\n{setup}\nfrom patchq.__main__ import run\nrun()"
        command = [*limits, sys.executable, "-c", script, *args]
        return subprocess.run(command, cwd=queue.root, capture_output=True, text=True)

    queue.add("0001-five", {"numbers.txt": numbers(_5="five")})
    queue.run("apply")
    before = queue.state()
    newer = queue.advance_upstream({"numbers.txt": numbers(_1="one"), "added.c": "x\n", "src/new.c": "x\n"})
    (queue.worktree / "src").chmod(0o555)
    refused = run("rebase", newer)
    assert refused.returncode == 3 and "read-only" in refused.stderr
    assert queue.state() == before and queue.json("status")["state"] == "current"

    # As if the folder had become read-only only after the check.
    assert run("rebase", newer, setup="os.access = lambda *args, **options: True").returncode == 3
    assert queue.state() != before
    assert run("undo").returncode == 0
    assert queue.state() == before and queue.json("status")["state"] == "current"


def test_undo_gives_up_a_step_that_cannot_be_finished(queue):
    queue.add("0001-five", {"numbers.txt": numbers(_5="five")})
    git(queue.root, "clone", "--quiet", queue.upstream, "engine")
    checkout = queue.root / "engine"
    queue.run("rebase", queue.advance_upstream({"theirs.c": "x\n"}))
    hook = checkout / ".git/hooks/reference-transaction"
    write(hook.parent, {hook.name: '#!/bin/sh\n! grep -q " HEAD$"\n'})
    hook.chmod(0o755)
    queue.run("source", "--into", "engine", code=3)
    assert "`patchq undo` gives up" in queue.run("apply", code=3).stderr
    assert queue.json("undo")["command"] == "source --into"
    assert git(checkout, "status", "--porcelain") == b"" and queue.json("status")["state"] == "current"
