"""Random edits, drops and proofs of small projects whose true verdicts are known, against a new clone's verdicts."""

import copy
import random
import shutil

import pytest

from support.gate import Gated, message
from support.queue import git, write

SLOTS = range(6)
KINDS = ["fix", "comment", "generator", "user", "unreliable", "carrier"]
HEAD = "cmake_minimum_required(VERSION 3.20)\nproject(x C)\ninclude_directories(${CMAKE_BINARY_DIR})\n"


class CMake:
    """Each slot is a source with a value, and a part of the build that may generate a header."""

    comment = "/* a comment */\n"
    build = 'cmake -G Ninja -S "$PATCHQ_SOURCE" -B "$PATCHQ_BUILD" && cmake --build "$PATCHQ_BUILD"'

    def files(self):
        return {"CMakeLists.txt": HEAD + "".join(f"include(./part{n})\nadd_executable(v{n} v{n}.c)\n" for n in SLOTS)}

    def source(self, slot, value, needs=None):
        include = "" if needs is None else f'#include "made{needs}.h"\n'
        return {f"v{slot}.c": f"{include}int main(void) {{ return {value}; }}\n"}

    def generator(self, slot):
        return f'file(WRITE ${{CMAKE_BINARY_DIR}}/made{slot}.h "")\n'

    def run(self, slot):
        return f'"$PATCHQ_BUILD/v{slot}"'


class Python:
    comment = "# a comment\n"
    build = """set -e; cd "$PATCHQ_BUILD"
for part in "$PATCHQ_SOURCE"/part*; do sh "$part"; done
cp -pu "$PATCHQ_SOURCE"/*.py .
for needed in $(sed -n 's/^# needs //p' *.py); do test -e $needed; done"""

    def files(self):
        return {}

    def source(self, slot, value, needs=None):
        include = "" if needs is None else f"# needs made{needs}.h\n"
        return {f"v{slot}.py": f"{include}raise SystemExit({value})\n"}

    def generator(self, slot):
        return f"touch made{slot}.h\n"

    def run(self, slot):
        return f'(cd "$PATCHQ_BUILD" && python -S -m v{slot})'


class Model:
    """A project, and what is true of it: the kind of each slot's patch, and which tests ask nothing."""

    def __init__(self, folder, language, rng):
        files = language.files()
        for slot in SLOTS:
            files |= language.source(slot, 1) | {f"part{slot}": "\n"}
        self.queue, self.language, self.rng, self.folder = Gated(folder, files=files), language, rng, folder
        self.kinds, self.needs, self.weakened = {}, {}, set()
        write(self.queue.root, {"build.sh": language.build})
        self.queue.run("apply")

    def add(self, kind=None):
        free = [slot for slot in SLOTS if slot not in self.kinds and slot not in self.needs.values()]
        generators = [slot for slot, kind in self.kinds.items() if kind == "generator"]
        if not free:
            return
        slot, language = self.rng.choice(free), self.language
        kind = kind or self.rng.choice([kind for kind in KINDS if kind != "user" or generators])
        ((name, text),) = language.source(slot, 1).items()
        files, script = {name: text + language.comment}, f"! {language.run(slot)}"
        if kind in ("fix", "user"):
            self.needs |= {slot: self.rng.choice(generators)} if kind == "user" else {}
            files, script = language.source(slot, 0, self.needs.get(slot)), language.run(slot)
        elif kind == "generator":
            files, script = {f"part{slot}": language.generator(slot)}, f'test -e "$PATCHQ_BUILD/made{slot}.h"'
        elif kind == "unreliable":
            counter = self.folder / "runs" / str(slot)
            script = f"echo >> {counter}; test $(wc -l < {counter}) != 2"
        elif kind == "carrier":
            files, script = files | {f"carried{slot}": "x\n"}, f'test -e "$PATCHQ_SOURCE/carried{slot}"'
        # The test proper is in a file that no patch names, and it leaves a mark that would fail its next run.
        named = f'set -e; mkdir "$PATCHQ_BUILD/scratch"; . ./lib/{slot}.sh'
        write(self.queue.root, {f"tests/{slot}.sh": named, f"lib/{slot}.sh": script})
        write(self.queue.worktree, files)
        git(self.queue.worktree, "add", "--all")
        git(self.queue.worktree, "commit", "--message", message(f"Test: tests/{slot}.sh", subject=f"Slot{slot}"))
        self.queue.run("export")
        self.kinds[slot] = kind
        self.weakened.discard(slot)

    def drop(self):
        if len(self.kinds) > 1:
            slot = self.rng.choice(sorted(self.kinds))
            self.queue.run("drop", f"slot{slot}")
            del self.kinds[slot]
            self.needs.pop(slot, None)

    def spoil(self):
        """Edit a fix so that it no longer works."""
        if fixes := [slot for slot, kind in self.kinds.items() if kind == "fix"]:
            slot = self.rng.choice(fixes)
            self.queue.run("edit", f"slot{slot}")
            write(self.queue.worktree, self.language.source(slot, 2))
            self.queue.run("export")
            self.kinds[slot] = "spoiled"

    def weaken(self):
        slot = self.rng.choice(sorted(self.kinds))
        write(self.queue.root, {f"lib/{slot}.sh": "true"})
        self.weakened.add(slot)

    def truth(self, slot):
        if any(self.kinds.get(needed) != "generator" for needed in self.needs.values()):
            return "failing"
        if slot in self.needs.values():
            return "broken"
        if slot in self.weakened:
            return "vacuous"
        verdicts = {"comment": "vacuous", "spoiled": "failing", "unreliable": "broken", "carrier": "broken"}
        return verdicts.get(self.kinds[slot], "proven")

    def compare(self):
        expected = {f"slot{slot}": self.truth(slot) for slot in self.kinds}
        self.queue.commit_project()
        clone = copy.copy(self.queue)
        clone.root = self.folder / "clone"
        shutil.rmtree(clone.root, ignore_errors=True)
        git(self.folder, "clone", "--quiet", self.queue.root, clone.root)
        for queue in (self.queue, clone):
            shutil.rmtree(self.folder / "runs", ignore_errors=True)
            (self.folder / "runs").mkdir()
            assert queue.verdicts(code=int({*expected.values()} != {"proven"})) == expected, (queue.root, self.kinds)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))])
@pytest.mark.parametrize("language", [CMake, Python])
def test_each_verdict_is_the_true_one_and_a_new_clones(tmp_path, language, seed):
    rng = random.Random(f"{language.__name__} {seed}")
    model = Model(tmp_path, language(), rng)
    for kind in ("generator", "fix", None):
        model.add(kind)
    for _ in range(4):
        model.compare()
        for action in rng.choices([model.add, model.drop, model.spoil, model.weaken], [4, 3, 1, 1], k=2):
            action()
        write(model.queue.root, {"NOTES.md": f"{rng.random()}\n"})  # so that there is something to commit
    model.compare()
