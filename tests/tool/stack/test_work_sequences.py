"""Random patchq and git commands. All that the user writes has a mark of its own, and patchq may lose none."""

import itertools
import random
import re
import shutil

import pytest

from support.queue import commit, content_of, git, numbers, snapshot, write
from support.writers import USES, Scene, main_uses, prepared

MARK = re.compile(rb"mark\d+x")
OUTER_MARK = re.compile(rb"outer\d+x")  # outside the work tree, where no command has any business to remove it


class User:
    def __init__(self, queue, rng, names):
        self.queue, self.rng, self._numbers = queue, rng, itertools.count()
        self._names = [name for name in names if USES[name].in_sequences]
        self._uses = []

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

    def outer_marks(self):
        """Those in a file, in the index or below a ref of the project or its checkout. No undo step counts."""
        root = self.queue.root
        places = [root / name for name in snapshot(root) if not name.startswith((".patchq/history", "vendor", "out"))]
        texts = [path.read_bytes() for path in places if path.is_file()]
        for repository in (root, self.queue.checkout):
            objects = git(repository, "rev-list", "--objects", "--no-object-names", "--all", "--indexed-objects")
            texts.append(git(repository, "cat-file", "--batch", stdin=objects))
        return {mark for text in texts for mark in OUTER_MARK.findall(text)}

    def edit_outside(self):
        """Edit the build's files, a checkout, a delivered folder or an overlay, or switch a patch off."""
        mark = f"outer{next(self._numbers)}x"
        names = ["build.sh", "patchq.toml", "extra/.env", f"extra/{mark}.c", f"patches/{mark}.patch.off"]
        names += [f"{folder}/{name}" for folder in ("lib/engine", "build/engine") for name in ("src/b.c", "own.c")]
        path = self.queue.root / self.rng.choice(names)
        old = path.read_bytes() if path.exists() else b""
        write(path.parent, {path.name: old + f"# {mark}\n".encode()})
        repository = self.queue.checkout if path.is_relative_to(self.queue.checkout) else self.queue.root
        step = self.rng.choice(["leave", "leave", "stage", "stage only", "commit"])
        if step != "leave":
            git(repository, "add", path, check=False)
        if step == "commit":
            git(repository, "commit", "--message", mark, check=False)
        if step == "stage only" and old:
            path.write_bytes(old)

    def tidy_up(self):
        """Give up edits in the delivered folders and end a merge, so that later commands have something to do."""
        git(self.queue.checkout, "checkout", "--force", "--detach", "b0")
        shutil.rmtree(self.queue.root / "build", ignore_errors=True)
        if not git(self.queue.root, "ls-files", "--unmerged"):
            self.queue.commit_project()

    def edit(self):
        name = self.rng.choice(["numbers.txt", "numbers.txt", "src/a.c", "new.c", "run.log"])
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
        settings, series = self.queue.root / "patchq.toml", sorted(self.queue.patches.glob("*.patch"))
        name = self.rng.choice(series).stem.partition("-")[2] if series else ""
        if name and f"[patches.{name}]" not in settings.read_text():
            settings.write_text(f'{settings.read_text()}\n[patches.{name}]\nstatus = "{self.mark()}"\n')

    def resolve(self):
        for path in git(self.queue.worktree, "diff", "--name-only", "--diff-filter=U").decode().split():
            text = re.sub(rb"(?ms)^<{7} .*?^>{7} [^\n]*", self.mark().encode(), self.queue.read(path))
            write(self.queue.worktree, {path: text})

    def next_command(self):
        """Return a folder and arguments. Each use comes once before any comes again."""
        root = self.queue.root
        if (self.queue.worktree / ".git/patchq/conflict.json").exists():
            self.resolve()
            self.rng.choice([self.commit, self.stage, lambda: None])()
            endings = ["rebase --continue"] * 3 + ["rebase --skip", "rebase --abort", "apply --force"]
            return root, self.rng.choice(endings).split()
        if git(root, "ls-files", "--unmerged"):
            git(root, "merge", "--quit")
            git(root, "reset", "--quiet")
            git(root, "checkout", "HEAD", "--", "patches")
        if self.rng.random() < 0.4:
            return root, self.rng.choice(["export", "export", "undo", "apply --force"]).split()
        if not self._uses:
            self._uses = list(self._names)
            self.rng.shuffle(self._uses)
        if self.rng.random() < 0.6:  # or else most are refused for the work in the work tree
            self.queue.attempt("apply", "--force")
        return prepared(self.queue, self._uses.pop())

    def has_run_every_use(self):
        return not self._uses


def assert_delivered(scene, folder):
    for name in git(scene.worktree, "ls-files").decode().splitlines():
        assert content_of(scene.root / folder / name) == scene.read(name)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 30))])
def test_no_command_loses_what_the_user_wrote(tmp_path, seed):
    scene = Scene(tmp_path)
    user = User(scene, random.Random(seed), USES if seed else main_uses())
    commit(scene.worktree, {"numbers.txt": numbers(_5="five", _20=user.mark())}, user.mark())
    scene.run("export")
    in_the_work_tree = {user.commit: 3, user.commit_oddly: 3, user.edit: 1, user.stage: 1, user.stash: 1}
    actions = in_the_work_tree | {user.leave_the_branch: 0.5, user.write_a_table: 1, user.edit_outside: 8}
    actions[user.tidy_up] = 2
    codes = []
    while len(codes) < 20 or not user.has_run_every_use():
        cwd, arguments = user.next_command()
        for action in user.rng.choices(list(actions), list(actions.values()), k=user.rng.choice([0, 0, 1, 2])):
            action()
        marks, outer_marks = user.marks(), user.outer_marks()
        result = scene.run(*arguments, cwd=cwd, code=None)
        print(f"$ patchq {' '.join(arguments)}  # {result.returncode}\n{result.stdout}{result.stderr}")
        codes.append(result.returncode)
        assert result.returncode in (0, 1, 2, 4)
        assert marks - user.marks() == set() and outer_marks - user.outer_marks() == set()
        assert not (scene.worktree / "extra/.env").exists()
        if result.returncode == 0 and arguments[-2:-1] == ["--into"]:
            assert_delivered(scene, arguments[-1])
    assert codes.count(0) > 8
