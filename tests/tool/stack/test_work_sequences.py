"""Random patchq and git commands. All that the user writes has a mark of its own, and patchq may lose none."""

import itertools
import random
import re

import pytest

from support.queue import commit, git, numbers, write

MARK = re.compile(rb"mark\d+x")


class User:
    def __init__(self, queue, rng):
        self.queue, self.rng, self._numbers = queue, rng, itertools.count()
        self.upstream_lines = {}

    def mark(self):
        return f"mark{next(self._numbers)}x"

    def git(self, *args, **options):
        """git may refuse, in the state that the work tree is in."""
        git(self.queue.worktree, *args, check=False, **options)

    def marks(self):
        """Those in a file of the project, in the index, or below a ref. No reflog counts, but for the stashes."""
        root, worktree = self.queue.root, self.queue.worktree
        files = [path for path in root.rglob("*") if path.is_file() and ".git" not in path.parts]
        states = [
            path for name in ("rebase-*/autostash", "rebase-*/orig-head") for path in worktree.glob(f".git/{name}")
        ]
        tips = [path.read_text().strip() for path in states] + git(
            worktree, "stash", "list", "--format=%H"
        ).decode().split()
        objects = git(worktree, "rev-list", "--objects", "--no-object-names", "--all", "--indexed-objects", *tips)
        texts = [git(worktree, "cat-file", "--batch", stdin=objects), *(path.read_bytes() for path in files)]
        return {mark for text in texts for mark in MARK.findall(text)}

    def edit(self):
        name = self.rng.choice(["numbers.txt", "numbers.txt", "src/a.c", "new", "run.log"])
        path = self.queue.worktree / name
        lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
        index = self.rng.choice([4, 19])
        write(self.queue.worktree, {name: b"".join([*lines[:index], f"{self.mark()}\n".encode(), *lines[index + 1 :]])})

    def stage(self):
        self.edit()
        self.git("add", "--all")

    def commit(self):
        self.stage()
        self.git("commit", "-m", self.mark(), "-m", f"Reviewed-by: {self.mark()}", f"--author={self.mark()} <a@b>")

    def commit_oddly(self):
        self.rng.choice([self.stage, lambda: None])()
        options = [
            ["--amend", "-m", self.mark()],
            ["--amend", "--no-edit", f"--author={self.mark()} <a@b>"],
            ["--amend", "--no-edit", "--trailer", f"Note: {self.mark()}"],
            ["--fixup=HEAD", "-m", self.mark()],
            ["-m", self.mark()],
        ]
        self.git("commit", "--allow-empty", *self.rng.choice(options))

    def stash(self):
        self.edit()
        self.git(
            *self.rng.choice([["stash", "-m", self.mark()], ["rebase", "--autostash", "--exec=false", "upstream"]])
        )

    def leave_the_branch(self):
        self.git("checkout", *self.rng.choice([["--detach"], ["patchq"]]))

    def write_a_table(self):
        settings, series = self.queue.root / "patchq.toml", sorted(self.queue.patches.iterdir())
        name = self.rng.choice(series).stem.partition("-")[2] if series else ""
        if name and f"[patches.{name}]" not in settings.read_text():
            settings.write_text(f'{settings.read_text()}\n[patches.{name}]\nstatus = "{self.mark()}"\n')

    def resolve(self):
        for path in git(self.queue.worktree, "diff", "--name-only", "--diff-filter=U").decode().split():
            text = re.sub(rb"(?ms)^<{7} .*?^>{7} [^\n]*", self.mark().encode(), self.queue.read(path))
            write(self.queue.worktree, {path: text})

    def next_command(self):
        if (self.queue.worktree / ".git/patchq/conflict.json").exists():
            self.resolve()
            self.rng.choice([self.commit, self.stage, lambda: None])()
            return self.rng.choice(["rebase --continue"] * 3 + ["rebase --skip", "rebase --abort", "apply --force"])
        command = self.rng.choice(
            ["export"] * 5
            + ["undo", "rebase"] * 3
            + ["apply --force"] * 2
            + ["apply", "edit 1", "drop 2", "renumber", "source"]
        )
        if command == "rebase":
            self.upstream_lines[self.rng.choice(["_5", "_20"])] = f"theirs {self.rng.random()}"
            command += " " + self.queue.advance_upstream({"numbers.txt": numbers(**self.upstream_lines)})
        return command


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 30))])
def test_no_command_loses_what_the_user_wrote(queue, seed):
    user, done = User(queue, random.Random(seed)), 0
    queue.run("apply")
    for lines in ({"_5": user.mark()}, {"_20": user.mark()}):
        commit(queue.worktree, {"numbers.txt": numbers(**lines)}, user.mark())
    queue.run("export")
    actions = [
        user.commit,
        user.commit_oddly,
        user.edit,
        user.stage,
        user.stash,
        user.leave_the_branch,
        user.write_a_table,
    ]
    for _ in range(35):
        for action in user.rng.choices(actions, [4, 4, 1, 1, 1, 0.5, 1], k=user.rng.choice([0, 0, 1, 2])):
            action()
        command = user.next_command()
        before = user.marks()
        process = queue.start(*command.split())
        said = "".join(process.communicate())
        print(f"$ patchq {command}\n{said}")
        assert "Traceback" not in said and process.returncode in (0, 1, 2, 4)
        assert before - user.marks() == set()
        done += process.returncode == 0
    assert done > 8
