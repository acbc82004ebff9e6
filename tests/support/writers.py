"""Every command that writes, for the tests of interruptions and of random sequences.

A new command needs one thing here for each way in which it writes: a function under `@use`, which gives the project
something for it to do and returns its arguments. The function must bear any state, as the random sequences call it too.
`test_structure.py` finds the commands that make a step, and fails for one that has no use.
"""

import itertools
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass

from support.queue import Queue, git, git_line, numbers, write

SETTINGS = """rev = "b0"
[[upstream.also_in]]
submodule = "lib/engine"
[[upstream.also_in]]
file = "build.sh"
match = 'ENGINE=(\\S+)'
[[upstream.overlays]]
folder = "extra"
to = "extra"
[test]
command = "sh suite.sh {tests}"
suite = "sh suite.sh"
"""


class Scene(Queue):
    """A project in git with patches, an overlay, a submodule of upstream and another place of the pin."""

    def __init__(self, folder):
        super().__init__(folder)
        self._numbers = itertools.count(1)
        self.checkout = self.root / "lib/engine"
        git(self.upstream, "tag", "b0")
        self.configure(upstream=f'git = "../upstream"\ncommit = "{self.commit}"\n{SETTINGS}')
        self.add("0001-five", {"numbers.txt": numbers(_5="five")}, "Five")
        self.add("0003-files", {f"new/{n}.c": f"int n{n};\n" * 200 for n in range(8)} | {"src/a.c": None}, "Files")
        ignored = "/vendor\n/build\n/out\n.env\n"
        write(self.root, {".gitignore": ignored, "build.sh": "ENGINE=b0\n", "extra/ours.c": "ours\n"})
        git(self.root, "init", "--quiet", "--template=", "--initial-branch=main")
        git(self.root, "-c", "protocol.file.allow=always", "submodule", "add", "--quiet", self.upstream, "lib/engine")
        self.commit_project()
        self.run("apply")

    def number(self):
        return next(self._numbers)

    def attempt(self, *args):
        """Run patchq, which may refuse in the state that the project is in."""
        return self.run(*args, code=None)

    def commit_project(self):
        git(self.root, "add", "--all")
        git(self.root, "commit", "--quiet", "--allow-empty", "--message=Work")

    def patch(self, index):
        names = sorted(path.name for path in self.patches.glob("*.patch"))
        return names[index] if names else "none"

    def new_patch(self, text=None):
        number = self.number()
        lines = f"--- /dev/null\n+++ b/more/{number}.c\n@@ -0,0 +1 @@\n+int m{number};\n"
        write(self.patches, {f"{100 + number:04}-more{number}.patch": text or lines})

    def new_release(self, files=None):
        tag = f"b{self.number()}"
        self.advance_upstream(files or {f"theirs/{tag}.c": "x\n", "src/b.c": f"int {tag};\n"})
        git(self.upstream, "tag", tag)
        return tag

    def conflict(self):
        self.attempt("rebase", self.new_release({"numbers.txt": numbers(_5=f"theirs {self.number()}")}))


@dataclass(frozen=True)
class Use:
    prepare: Callable[[Scene], list[str]]
    code: int  # with which it exits on a new scene
    in_sequences: bool  # or else it removes what other commands need


USES = {}


def use(name, code=0, in_sequences=True):
    """Register a use. The first word of its name is the command."""

    def register(prepare):
        USES[name] = Use(prepare, code, in_sequences)

    return register


@use("init")
def _(scene):
    """Start a second project in the same repository, from a fork. `-C` makes the tests run it in that folder."""
    folder = scene.root / f"second{scene.number()}"
    write(folder, {".gitignore": "*.o\n"})
    return ["-C", folder, "init", "--git", scene.upstream, "--fork", scene.fork]


@use("apply for the first time", in_sequences=False)
def _(scene):
    for folder in (scene.worktree, scene.root / ".patchq", os.environ["PATCHQ_CACHE"]):
        shutil.rmtree(folder)
    return ["apply"]


@use("apply")
def _(scene):
    scene.new_patch()
    write(scene.root, {f"extra/{scene.number()}.c": "more\n"})
    return ["apply"]


@use("apply --force")
def _(scene):
    scene.new_patch()
    write(scene.worktree, {"new/0.c": "my edit\n"})
    return ["apply", "--force"]


@use("edit")
def _(scene):
    return ["edit", scene.patch(0)]


@use("export")
def _(scene):
    number = scene.number()
    write(scene.worktree, {f"added{number}.c": "int added;\n", "extra/ours.c": f"ours {number}\n"})
    git(scene.worktree, "add", f"added{number}.c", "extra/ours.c", check=False)
    git(scene.worktree, "commit", "--quiet", f"--message=Added {number}", check=False)
    return ["export"]


@use("refresh")
def _(scene):
    number = scene.number()
    scene.new_patch(f"--- a/numbers.txt\n+++ b/numbers.txt\n@@ -1,2 +1,3 @@\n line 30\n+after {number}\n line 31\n")
    return ["refresh"]


@use("drop")
def _(scene):
    return ["drop", scene.patch(-1)]


@use("renumber")
def _(scene):
    return ["renumber"]


@use("rebase")
def _(scene):
    return ["rebase", scene.new_release()]


@use("rebase to a conflict", code=1)
def _(scene):
    return ["rebase", scene.new_release({"numbers.txt": numbers(_5=f"theirs {scene.number()}")})]


@use("rebase --continue")
def _(scene):
    scene.conflict()
    write(scene.worktree, {"numbers.txt": numbers(_5="both")})
    return ["rebase", "--continue"]


@use("rebase --accept")
def _(scene):
    scene.attempt("rebase", scene.new_release({"numbers.txt": numbers(_6=f"theirs {scene.number()}")}))
    return ["rebase", "--accept"]


@use("rebase --skip")
def _(scene):
    scene.conflict()
    return ["rebase", "--skip"]


@use("rebase --abort")
def _(scene):
    scene.conflict()
    return ["rebase", "--abort"]


@use("bump")
def _(scene):
    write(scene.root, {"suite.sh": 'test -d "$PATCHQ_SOURCE"\n'})
    return ["bump", scene.new_release()]


@use("pick")
def _(scene):
    return ["pick", scene.new_release({f"picked{scene.number()}.c": "x\n"})]


@use("resolve")
def _(scene):
    """Two branches of the project each add a patch of one name."""
    number = scene.number()
    git(scene.root, "add", "patches", "patchq.toml", "build.sh", "extra")
    git(scene.root, "commit", "--quiet", "--allow-empty", "--message=Base", check=False)
    tips = []
    for side in ("theirs", "ours"):
        patch = f"--- /dev/null\n+++ b/{side}{number}.c\n@@ -0,0 +1 @@\n+{side}\n"
        write(scene.patches, {f"{100 + number:04}-both{number}.patch": patch})
        git(scene.root, "add", "patches")
        git(scene.root, "commit", "--quiet", f"--message={side}", check=False)
        tips.append(git_line(scene.root, "rev-parse", "HEAD"))
        if side == "theirs":
            git(scene.root, "reset", "--quiet", "--soft", "HEAD~", check=False)
    git(scene.root, "merge", tips[0], check=False)
    return ["resolve"]


@use("discover --write")
def _(scene):
    """The suite's one test fails without the newest patch."""
    number = scene.number()
    name = f"{100 + number:04}-found{number}.patch"
    write(scene.patches, {name: f"--- /dev/null\n+++ b/found{number}\n@@ -0,0 +1 @@\n+x\n"})
    suite = (
        f'test -e "$PATCHQ_SOURCE/found{number}" || failure="<failure/>"\n'
        'echo "<testsuite><testcase name=\'one\'>$failure</testcase></testsuite>" > "$PATCHQ_JUNIT"\n'
    )
    write(scene.root, {"suite.sh": suite})
    return ["discover", "--write", name]


@use("undo")
def _(scene):
    scene.attempt("rebase", scene.new_release())
    return ["undo"]


@use("undo of source --into")
def _(scene):
    scene.attempt("source", "--into", "lib/engine")
    scene.attempt("rebase", scene.new_release())
    scene.attempt("source", "--into", "lib/engine")
    return ["undo"]


@use("source --into a checkout")
def _(scene):
    scene.attempt("source", "--into", "lib/engine")
    scene.attempt("rebase", scene.new_release())
    return ["source", "--into", "lib/engine"]


@use("source --into a build folder")
def _(scene):
    return ["source", "--into", "build/engine"]


@use("source --off")
def _(scene):
    scene.attempt("source", "--into", "lib/engine")
    return ["source", "--into", "lib/engine", "--off"]


@use("source --tar")
def _(scene):
    return ["source", "--tar", "out/source.tar.gz"]


@use("send")
def _(scene):
    return ["send", scene.patch(0), "-o", f"out/{scene.number()}.patch"]


def main_uses():
    """Return one use of each command, for the quick tests: the one of its bare name, or else its first."""
    by_command = {}
    for name in sorted(USES, key=lambda name: " " in name):
        by_command.setdefault(name.split()[0], name)
    return list(by_command.values())


def prepared(scene, name):
    """Prepare a use, and return the folder to run it in and its arguments."""
    arguments = [str(word) for word in USES[name].prepare(scene)]
    if arguments[0] == "-C":
        return arguments[1], arguments[2:]
    return scene.root, arguments
