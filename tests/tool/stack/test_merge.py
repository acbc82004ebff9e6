"""Merges of only what a patch touches, against git's merge of the whole trees."""

import os
import random
import subprocess

import pytest

from patchq.series.model import EXECUTABLE, REGULAR, SYMLINK, Blob
from patchq.stack.store.merge import merge
from patchq.stack.store.objects import Store
from patchq.stack.store.renames import Renames
from patchq.stack.worktree.worktree import make_git_dir

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 21))]
FOLDERS = [b"", b"a/", b"a/b/", b"c/", b"c/d/"]


@pytest.fixture
def store(tmp_path):
    make_git_dir(tmp_path / "git")
    return Store(tmp_path / "git")


def text(rng):
    name = rng.randrange(10**6)
    return b"".join(b"caf\xe9 %d, line %d\n" % (name, number) for number in range(12))


def changed(rng, files):
    """Some edits of lines, and some of whole files and folders."""
    files = dict(files)
    for _ in range(rng.randint(1, 4)):
        path = rng.choice(sorted(files))
        mode, data = files[path]
        kind = rng.choice([*["edit"] * 5, "add", "add", "remove", "move", "move folder", "mode", "other", "nest"])
        new = rng.choice([*FOLDERS, b"e/"]) + rng.choice([b"x", b"y"])
        if kind == "edit" and mode != SYMLINK:
            lines = data.splitlines(keepends=True)
            lines[rng.randrange(len(lines))] = rng.choice([b"one\n", b"two\nmore\n"])
            files[path] = mode, b"".join(lines)
        elif kind == "add":
            files[new] = REGULAR, text(rng)
        elif kind == "remove":
            del files[path]
        elif kind == "move":
            files[new] = files.pop(path)
        elif kind == "move folder":
            old, to = rng.choice(FOLDERS[1:]), rng.choice([b"e/", b"c/", b"a/f/"])
            files = {to + name[len(old) :] if name.startswith(old) else name: file for name, file in files.items()}
        elif kind == "mode" and mode != SYMLINK:
            files[path] = EXECUTABLE, data
        elif kind == "other":
            files[path] = rng.choice([(SYMLINK, b"target"), (REGULAR, b"\0" + data)])
        elif kind == "nest":
            files[path + b"/inner"] = files.pop(path)
    return {path: file for path, file in files.items() if not any(other.startswith(path + b"/") for other in files)}


def tree_of(store, files):
    return store.edit("", {path: store.add_blob(Blob(*file)) for path, file in files.items()})


def by_git(store, folder, base, ours, theirs, options):
    """The index's entries, and the files on disk."""
    folder.mkdir()
    labels = {f"GITHEAD_{ours}": "upstream and the patches before", f"GITHEAD_{theirs}": "the patch"}
    env = (
        os.environ | labels | {"GIT_DIR": str(store.git_dir), "GIT_WORK_TREE": ".", "GIT_INDEX_FILE": f"{folder}.index"}
    )
    command = (
        f"git -c merge.directoryRenames=true merge-recursive --diff-algorithm=myers {options} {base} -- {ours} {theirs}"
    )
    script = f"git read-tree {ours}; {command} >&2; [ $? -lt 2 ] && git ls-files --stage"
    result = subprocess.run(script, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    return None if result.returncode else result.stdout.splitlines()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_outcome_is_that_of_git_on_the_whole_trees(store, tmp_path, seed):
    rng, conflicts = random.Random(seed), 0
    for number in range(50):
        files = {folder + b"%d" % n: (REGULAR, text(rng)) for folder in FOLDERS for n in range(rng.randint(1, 2))}
        if rng.random() < 0.2:
            files[b".gitattributes"] = REGULAR, rng.choice([b"0 merge=union\n", b"a/* binary\n", b"*.png binary\n"])
        base, ours, theirs = (tree_of(store, side) for side in (files, changed(rng, files), changed(rng, files)))
        favours, folder = rng.random() < 0.2, tmp_path / str(number)
        if len({base, ours, theirs}) < 3 or not (
            rows := by_git(store, folder, base, ours, theirs, "--theirs" * favours)
        ):
            continue  # git fails on a few odd cases
        merged = merge(store, base, ours, theirs, favour_theirs=favours)
        names = [row.partition("\t")[2] for row in rows]
        if any(name.startswith(row.partition(" 0\t")[2] + "/") for name in names for row in rows):
            assert any(store.leaf(merged.tree, os.fsencode(path + "~file")) for path in merged.conflicts), number
            continue  # git has settled on a file and a folder of one name
        assert merged.stages == [row for row in rows if " 0\t" not in row], number
        found = {os.fsdecode(path): store.leaf(merged.tree, path) for path in store.differences("", merged.tree)}
        settled = {f"{mode:o} {id_} 0\t{path}" for path, (mode, id_) in found.items() if path not in merged.conflicts}
        assert {row for row in settled if not row.endswith("~file")} == {row for row in rows if " 0\t" in row}, number
        for path in merged.conflicts:
            if (folder / path).is_file() and not (folder / path).is_symlink():
                assert store.data(found[path][1]) == (folder / path).read_bytes(), number
        conflicts += bool(merged.stages)
    assert 5 < conflicts < 40


def test_a_name_that_was_found_for_other_trees_is_not_trusted(store):
    rng, renames = random.Random(0), Renames(store)
    data, other = text(rng), text(rng)
    base, theirs = (tree_of(store, {b"a": (REGULAR, top + data)}) for top in (b"", b"ours\n"))
    for files, name in (({b"other": other}, b"a"), ({b"b": data}, b"b"), ({b"c": data}, b"c")):
        ours = tree_of(store, {path: (REGULAR, content) for path, content in files.items()})
        merged = merge(store, base, ours, theirs, renames=renames)
        assert store.data(store.leaf(merged.tree, name)[1]) == b"ours\n" + data
        assert bool(merged.stages) == (name == b"a")
