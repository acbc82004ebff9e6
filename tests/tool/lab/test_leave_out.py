"""The tree without a patch is the one that `drop` gives."""

import random

import pytest

from patchq.config import find_project
from patchq.lab.leave_out import Reducer
from patchq.lab.trees import open_trees
from patchq.reporter import Reporter
from patchq.series.folder import read_folder
from support.queue import Queue


def random_change(rng, files, number):
    """An edit, a new file, a removal, or the move of a file or a whole folder."""
    name = rng.choice(sorted(files))
    folder, lines = name.partition("/")[0], files[name].splitlines(keepends=True)
    lines[rng.randrange(len(lines))] = f"edit {number}\n"
    inside = {path: text for path, text in files.items() if path.startswith(f"{folder}/")}
    moved = {f"moved{number}/{path.partition('/')[2]}": text for path, text in inside.items()}
    edit, new = {name: "".join(lines)}, {f"{folder}/new{number}": f"new {number}\n" * 9}
    rename = {name: None, f"{folder}/renamed{number}": files[name]}
    return rng.choice(
        [edit, edit, new, new, {name: None}, rename, dict.fromkeys(inside) | moved, dict.fromkeys(inside) | moved]
    )


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 20))])
def test_against_drop(tmp_path, seed):
    rng = random.Random(seed)
    files = {f"{a}/{b}": "".join(f"{a}{b} {n}\n" for n in range(12)) for a in "xy" for b in "abc"}
    queue = Queue(tmp_path, files)
    for number in range(6):
        change = random_change(rng, files, number)
        queue.add(f"{number}-p{number}", change)
        files = {path: text for path, text in (files | change).items() if text}
    series = read_folder(queue.patches)
    trees = open_trees(find_project(queue.root), series, Reporter())
    reducer = Reducer(trees, {file.file: set() for file in series}, lambda path: False)
    for file in series:
        reduced = reducer.leave_out(file.file)
        if reduced.dependents:
            assert reduced.dependents[0] in queue.run("drop", file.file, code=1).stderr
        assert queue.json("drop", file.file, *reduced.dependents)["tree"] == reduced.without
        queue.run("undo")
