"""Signals and a full disk at seeded points of each command that writes. scripts/faults runs the long forms."""

import os
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from support.queue import Queue, commit, git, numbers, write

CUT_OFF = Path(__file__).parents[2] / "support" / "cut_off.py"
SMALL_DISK = os.environ.get("SMALL_DISK")
COMMANDS = ["first apply", "apply", "apply --force", "export", "rebase", "undo", "pick"]


class Trial:
    """A project that is about to run one command, and what that command gives when it is left alone."""

    def __init__(self, folder, name):
        self.queue = queue = Queue(folder)
        self.name, self.arguments = name, name.removeprefix("first ").split()
        queue.add("0001-five", numbers_file(_5="five"), "Five")
        queue.add("0002-files", {f"new/{n}.c": f"int n{n};\n" * 200 for n in range(30)} | {"src/a.c": None}, "Files")
        queue.add("0003-taken", {"src/b.c": "long b;\n"}, "Taken")
        if name != "first apply":
            queue.run("apply")
            write(queue.worktree, {"notes.txt": "mine\n"})
            self._prepare(name)
        self._copy = shutil.copytree(queue.root, folder / "copy", symlinks=True)
        self.before = None if name == "first apply" else queue.state()
        self.points = int(self.cut_off("SIGKILL", 0, 0).stdout.split()[-1])
        self.after = queue.state()
        assert self.after != self.before

    def _prepare(self, name):
        queue = self.queue
        if name.startswith("apply"):
            (queue.patches / "0002-files.patch").unlink()
            queue.add("0004-more", {f"more/{n}.c": f"int m{n};\n" * 200 for n in range(30)}, "More")
            write(queue.worktree, numbers_file(_5="five", _9="my edit") if "--force" in name else {})
        elif name == "export":
            write(queue.worktree, numbers_file(_5="FIVE"))
            git(queue.worktree, "commit", "--all", "--fixup", "HEAD~2")
            write(queue.worktree, {"notes.txt": None})
            commit(queue.worktree, {"added.c": "int added;\n"}, "Added")
            write(queue.worktree, {"notes.txt": "mine\n"})
        elif name == "pick":
            self.arguments.append(queue.advance_upstream({"theirs.c": "x\n"}))
        else:
            newer = queue.advance_upstream({"src/b.c": "long b;\n", "theirs.c": "x\n"} | numbers_file(_7="seven"))
            queue.run("rebase", newer, *["--dry-run"] * (name == "rebase"))
            self.arguments += [newer] * (name == "rebase")

    def reset(self):
        shutil.rmtree(self.queue.root)
        if self.name == "first apply":
            shutil.rmtree(os.environ["PATCHQ_CACHE"])
        shutil.copytree(self._copy, self.queue.root, symlinks=True)

    def cut_off(self, fault, point, delay):
        command = [sys.executable, "-P", CUT_OFF, fault, str(point), str(delay), *self.arguments]
        return subprocess.run(command, cwd=self.queue.root, capture_output=True, text=True, start_new_session=True)

    def assert_recovers(self):
        """The same command again gives the same result, and can still be taken back."""
        queue = self.queue
        # Once they have finished, a second undo takes back another step, and a second pick is refused.
        runs_once = self.name in ("undo", "pick")
        if queue.json("status")["state"] == "interrupted" or not runs_once or queue.state() != self.after:
            queue.run(*self.arguments)
        assert queue.state() == self.after
        assert queue.json("status")["state"] == "current"
        git(queue.worktree, "fsck", "--strict")
        if self.name not in ("first apply", "undo"):
            queue.run("undo")
            assert queue.state() == self.before


def numbers_file(**lines):
    return {"numbers.txt": numbers(**lines)}


@pytest.mark.parametrize("count", [2, pytest.param(20, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_that_is_cut_off_is_finished_by_the_next(tmp_path, name, count):
    trial, seeded = Trial(tmp_path, name), random.Random(name)
    struck = set()
    for fault in ("SIGKILL", "SIGINT", "full"):
        for index in range(count):
            point = 1 + int((index + seeded.random()) * trial.points / count)
            delay = seeded.choice([0, seeded.uniform(0.001, 0.008)])
            print(f"{fault} at point {point} of {trial.points}, after {delay} s")
            trial.reset()
            result = trial.cut_off(fault, point, delay)
            assert "Traceback" not in result.stderr, result.stderr
            expected = {"SIGKILL": (-9,), "SIGINT": (130, -2), "full": (3,)}[fault]
            if result.returncode == 0:  # the fault came too late to matter, so all must be done already
                assert (delay or fault == "full") and trial.queue.state() == trial.after
                assert trial.queue.json("status")["state"] == "current"
            else:
                assert result.returncode in expected, result.stderr
                struck.add(fault)
            trial.assert_recovers()
    assert struck == {"SIGKILL", "SIGINT", "full"}


@pytest.mark.slow
@pytest.mark.skipif(not SMALL_DISK, reason="needs a small file system, which scripts/faults mounts")
@pytest.mark.parametrize("name", COMMANDS)
def test_a_disk_that_fills_up(name):
    folder = Path(SMALL_DISK, name)
    trial, filler = Trial(folder, name), folder / "filler"
    for pages in range(0, 1000, 3):
        trial.reset()
        with suppress(OSError), filler.open("wb") as stream:
            stream.write(bytes(max(shutil.disk_usage(folder).free - pages * 4096, 0)))
        process = trial.queue.start(*trial.arguments)
        said = process.communicate()[1]
        filler.unlink()
        if process.returncode == 0:
            break
        assert process.returncode == 3 and "Traceback" not in said, said
        trial.assert_recovers()
    assert pages > 0 and trial.queue.state() == trial.after
    shutil.rmtree(folder)
