"""`git apply` and GNU patch are the oracles for where a hunk lands, and for whether it lands at all."""

import random
import subprocess

import pytest

from patchq.errors import PatchError
from patchq.series.reader import read_patch
from patchq.series.text import Remarks, apply_hunks
from support.queue import git, needs_gnu_patch


def mutate(rng, lines, edits):
    """Few distinct lines, so that a hunk often fits in several places."""
    lines = list(lines)
    for _ in range(edits):
        start = rng.randint(0, len(lines))
        lines[start : start + rng.randint(0, 2)] = rng.choices([b"a", b"b", b"", b"-- c", b"d\r"], k=rng.randint(0, 3))
    return lines


@needs_gnu_patch
@pytest.mark.parametrize("seed", range(4))
def test_a_patch_on_a_file_that_has_moved_on(tmp_path, seed):
    rng, outcomes = random.Random(seed), set()
    for _ in range(120):
        old = [b"first", *mutate(rng, [], 30), b"last"]
        ending = rng.choice([b"\n", b"\n", b""])
        versions = {"a": old, "b": mutate(rng, old, 3), "target": mutate(rng, old, rng.randint(0, 2))}
        for folder, lines in versions.items():
            (tmp_path / folder).mkdir(exist_ok=True)
            (tmp_path / folder / "f").write_bytes(b"\n".join(lines) + ending)
        context = f"-U{rng.randint(1, 3)}"
        if not (patch := git(tmp_path, "diff", "--no-index", "--no-prefix", context, "a/f", "b/f", check=False)):
            continue

        target, remarks = tmp_path / "target" / "f", Remarks()
        before = target.read_bytes()
        try:
            ours = apply_hunks("p", read_patch("p", patch).changes[0], before, remarks)
        except PatchError:
            ours = None
        theirs = set()
        for command in (["git", "apply"], ["patch", "-p1", "--fuzz=0", "--force", "--binary"]):
            target.write_bytes(before)
            if subprocess.run(command, cwd=target.parent, input=patch, capture_output=True).returncode == 0:
                theirs.add(target.read_bytes())
        outcomes.add("refused" if ours is None else "offset" if remarks.offsets else "exact")
        if ours is None or (len(theirs) == 1 and not remarks.notes):
            assert theirs == {ours} - {None}, patch.decode()
        elif theirs:
            assert remarks.notes, patch.decode()
    assert outcomes == {"exact", "offset", "refused"}


def test_an_insertion_without_context_goes_by_its_line_number_with_a_note():
    change, remarks = read_patch("p", b"--- a/f\n+++ b/f\n@@ -1,0 +2 @@\n+new\n").changes[0], Remarks()
    assert apply_hunks("p", change, b"one\n", remarks) == b"one\nnew\n" and not remarks.notes
    assert apply_hunks("p", change, b"one\ntwo\n", remarks) == b"one\nnew\ntwo\n"
    assert [note.line for note in remarks.notes] == [3]
