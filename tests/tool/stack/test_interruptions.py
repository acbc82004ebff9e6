"""Signals and a full disk at seeded points of each command that writes. scripts/checks/faults runs the long forms."""

import os
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from support.queue import content_of, git, snapshot, write
from support.writers import USES, Scene, main_uses, prepared

CUT_OFF = Path(__file__).parents[2] / "support" / "cut_off.py"
SMALL_DISK = os.environ.get("SMALL_DISK")


def state_of(scene):
    """Every file of the project but patchq's own, each repository's HEAD, and the user's indexes."""
    names = [name for name in snapshot(scene.root) if ".patchq" not in Path(name).parts]
    state = {name: content_of(scene.root / name) for name in names}
    for repository in (scene.root, scene.checkout, scene.worktree):
        if (repository / ".git").exists():
            head = git(repository, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD", check=False)
            # In the work tree, `undo` brings saved edits back as staged ones.
            state[repository] = head, repository == scene.worktree or git(repository, "ls-files", "--stage")
    return state


class Trial:
    """A project that is about to run one command, and what that command gives when it is left alone."""

    def __init__(self, folder, name):
        self.name = name
        self.scene = scene = Scene(folder)
        for place in (scene.worktree, scene.checkout, scene.root):
            write(place, {"notes.log": "mine\n"})
        write(scene.root, {"extra/.env": "secret\n", "build.sh": "ENGINE=b0\nnot committed\n"})
        self.cwd, self.arguments = prepared(scene, name)
        self._copies = {}
        for kept in (scene.root, Path(os.environ["PATCHQ_CACHE"])):
            kept.mkdir(exist_ok=True)
            self._copies[kept] = shutil.copytree(kept, folder / "copies" / kept.name, symlinks=True)
        before, steps = state_of(scene), self._steps()
        was_waiting = scene.json("status")["state"] in ("conflict", "absent")

        result = self.cut_off("SIGKILL", 0, 0)
        assert result.returncode == USES[name].code, result.stderr
        self.points = int(result.stdout.split()[-1])
        self.after = state_of(scene)
        assert self.after != before
        self.undone = None
        if self._steps() > steps:
            scene.run("undo")
            self.undone = state_of(scene)
            assert self.undone == before or was_waiting

    def _steps(self):
        return len(list(self.scene.root.glob(".patchq/history/[0-9]*")))

    def reset(self):
        for folder, copy in self._copies.items():
            shutil.rmtree(folder)
            shutil.copytree(copy, folder, symlinks=True)

    def cut_off(self, fault, point, delay):
        command = [sys.executable, "-P", CUT_OFF, fault, str(point), str(delay), *self.arguments]
        return subprocess.run(command, cwd=self.cwd, capture_output=True, text=True, start_new_session=True)

    def is_unfinished(self):
        return Path(self.cwd, ".patchq/history/journal").exists()

    def assert_recovers(self):
        """The same command again gives the same result, and can still be taken back."""
        scene = self.scene
        if self.is_unfinished() or state_of(scene) != self.after:  # or else a second `undo` takes back another step
            scene.run(*self.arguments, cwd=self.cwd, code=USES[self.name].code)
        assert state_of(scene) == self.after and not self.is_unfinished()
        git(scene.worktree, "fsck", "--strict")
        if self.undone:
            scene.run("undo")
            assert state_of(scene) == self.undone


@pytest.mark.parametrize(
    ("name", "count"),
    [*((name, 1) for name in main_uses()), *(pytest.param(name, 60, marks=pytest.mark.slow) for name in USES)],
)
def test_a_command_that_is_cut_off_is_finished_by_the_next(tmp_path, name, count):
    trial, seeded = Trial(tmp_path, name), random.Random(name)
    faults = (seeded.sample(["SIGKILL", "SIGINT", "full"], 3) * count)[:count]
    for index, fault in enumerate(faults):
        # Most points are git commands that only read, and the writing is at the end.
        point = 1 + int(((index + seeded.random()) / len(faults)) ** 0.5 * trial.points)
        delay = seeded.choice([0, seeded.uniform(0.001, 0.008)])
        print(f"{fault} at point {point} of {trial.points}, after {delay} s")
        trial.reset()
        result = trial.cut_off(fault, point, delay)
        assert "Traceback" not in result.stderr, result.stderr
        if result.returncode == USES[name].code:  # the fault came too late to matter, so all must be done already
            assert (delay or fault == "full") and state_of(trial.scene) == trial.after
        else:
            assert result.returncode in {"SIGKILL": (-9,), "SIGINT": (130, -2), "full": (3,)}[fault], result.stderr
        trial.assert_recovers()


@pytest.mark.slow
@pytest.mark.skipif(not SMALL_DISK, reason="needs a small file system, which scripts/checks/faults mounts")
@pytest.mark.parametrize("name", USES)
def test_a_disk_that_fills_up(name):
    folder = Path(SMALL_DISK, name)
    trial, filler = Trial(folder, name), folder / "filler"
    for pages in range(0, 1000, 3):
        trial.reset()
        with suppress(OSError), filler.open("wb") as stream:
            stream.write(bytes(max(shutil.disk_usage(folder).free - pages * 4096, 0)))
        process = trial.scene.start(*trial.arguments, cwd=trial.cwd)
        said = process.communicate()[1]
        filler.unlink()
        if process.returncode == USES[name].code:
            break
        assert process.returncode == 3 and "Traceback" not in said, said
        trial.assert_recovers()
    assert pages > 0 and state_of(trial.scene) == trial.after
    shutil.rmtree(folder)
