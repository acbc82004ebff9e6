"""`git apply` is the oracle for where a hunk lands, and for whether it lands at all."""

import random
import subprocess

import pytest

from patchq.errors import PatchError
from patchq.series.reader import read_patch
from patchq.series.text import apply_hunks
from support.queue import git


def mutate(rng, lines, edits):
    """Few distinct lines, so that a hunk often fits in several places."""
    lines = list(lines)
    for _ in range(edits):
        start = rng.randint(0, len(lines))
        lines[start : start + rng.randint(0, 2)] = rng.choices([b"a", b"b", b"", b"-- c", b"d\r"], k=rng.randint(0, 3))
    return lines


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

        target = tmp_path / "target" / "f"
        try:
            ours, offsets = apply_hunks("p", read_patch("p", patch).commits[0].changes[0], target.read_bytes())
            outcomes.add("offset" if offsets else "exact")
        except PatchError:
            ours = None
            outcomes.add("refused")
        refused = subprocess.run(["git", "apply"], cwd=target.parent, input=patch, capture_output=True).returncode
        assert ours == (None if refused else target.read_bytes()), patch.decode()
    assert outcomes == {"exact", "offset", "refused"}


def test_an_insertion_without_context_is_refused_where_git_would_append_it():
    change = read_patch("p", b"--- a/f\n+++ b/f\n@@ -1,0 +2 @@\n+new\n").commits[0].changes[0]
    assert apply_hunks("p", change, b"one\n")[0] == b"one\nnew\n"
    with pytest.raises(PatchError, match="no context"):
        apply_hunks("p", change, b"one\ntwo\n")
