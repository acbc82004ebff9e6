"""Random patches and upstream changes, a file for each, against `git merge-file`, `git rebase` and what is true."""

import random
import subprocess
from collections import Counter
from dataclasses import dataclass

import pytest

from support.queue import Queue, git, git_line, write

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 11))]


@dataclass
class Case:
    base: list
    patched: list
    upstream: list
    is_taken: bool | None  # None where lines repeat, so that there is no telling


def edited(lines, edit):
    kind, index, text = edit
    return lines[:index] + ([] if kind == "remove" else [text]) + lines[index + (kind != "insert") :]


def random_edit(rng, lines, text):
    """Half of them are at the first or the last line."""
    kind = rng.choice(["insert", "remove", "replace"])
    last = len(lines) - (kind != "insert")
    return kind, rng.choice([0, last, rng.randint(0, last), rng.randint(0, last)]), text


def distinct_lines(rng):
    base = [f"line {number}" for number in range(rng.randint(2, 9))]
    ours = random_edit(rng, base, "ours")
    start = edited(base, ours) if rng.random() < 0.3 else base
    theirs = random_edit(rng, start, "theirs")
    upstream, patched = edited(start, theirs), edited(base, ours)
    return Case(
        base, patched, upstream, {*patched} - {*base} <= {*upstream} and not ({*base} - {*patched}) & {*upstream}
    )


def repeated_lines(rng):
    base = rng.choices(["{", "}", "", "x"], k=rng.randint(2, 9))
    patched, upstream = (edited(base, random_edit(rng, base, rng.choice(["}", "x", "y"]))) for _ in range(2))
    return Case(base, patched, upstream, None)


def look_alikes(rng):
    """Functions with one body. Upstream makes the patch's change in any of them, and may copy, move or edit some."""
    body = ["{", "lock();", "n = len;", "len = 0;", "unlock();", "return n;", "}", ""]
    edit = rng.choice(["insert", "remove", "replace"]), rng.randint(1, 5), "wake();"
    names = [f"f{number}" for number in range(rng.randint(2, 4))]
    own = rng.choice(names)
    theirs = {name: edited(body, edit) if rng.random() < 0.4 else body for name in names}
    order = list(names)
    if rng.random() < 0.3:
        theirs["copy"] = rng.choice([body, edited(body, edit)])
        order.insert(rng.randint(0, len(order)), "copy")
    if rng.random() < 0.3:
        rng.shuffle(order)
    is_taken = theirs[own] != body
    if rng.random() < 0.4:
        name = rng.choice(order)
        theirs[name] = edited(theirs[name], ("insert", rng.randint(1, 6), "trace();"))

    def text(order, bodies):
        return [line for name in order for line in (f"int {name}()", *bodies.get(name, body))]

    return Case(text(names, {}), text(names, {own: edited(body, edit)}), text(order, theirs), is_taken)


def as_file(lines):
    return "".join(f"{line}\n" for line in lines)


def merge_file(folder, case):
    """What git makes of it; None for a conflict."""
    write(folder, {"upstream": as_file(case.upstream), "base": as_file(case.base), "patched": as_file(case.patched)})
    result = subprocess.run(["git", "merge-file", "-p", "upstream", "base", "patched"], cwd=folder, capture_output=True)
    return None if result.returncode else result.stdout.decode()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("make", [distinct_lines, repeated_lines, look_alikes])
def test_a_patch_is_dropped_only_if_upstream_has_it_and_is_never_applied_twice(tmp_path, make, seed):
    rng = random.Random(seed)
    cases = {f"{n:03}": case for n in range(150) if (case := make(rng)).patched != case.base}
    queue = Queue(tmp_path, {name: as_file(case.base) for name, case in cases.items()})
    for name, case in cases.items():
        queue.add(name, {name: as_file(case.patched)})
    target = queue.advance_upstream({name: as_file(case.upstream) for name, case in cases.items()})
    patches = queue.json("rebase", target, "--dry-run", code=1)["patches"]

    counts = Counter()
    for (name, case), patch in zip(cases.items(), patches, strict=True):
        merged, outcome = merge_file(tmp_path / "merge", case), patch["outcome"]
        by_git = "conflict" if merged is None else "upstream" if merged == as_file(case.upstream) else "kept"
        found = "asks" if patch["places"] else "kept" if outcome in ("clean", "merged") else outcome
        counts[found] += 1
        assert found != ("kept" if case.is_taken else "upstream") or case.is_taken is None, case
        assert found in (by_git, "asks") or (found == "upstream" and case.is_taken), case
        assert found != "asks" or make is not distinct_lines, case
        if found != by_git or found == "conflict":
            (queue.patches / f"{name}.patch").unlink()
    assert counts["kept"] > 20 and counts["upstream"] > 5 and counts["asks"] < len(cases) / 3, counts

    git(queue.fork, "reset", "--quiet", "--hard", queue.commit)
    git(queue.fork, "am", "--quiet", *sorted(queue.patches.iterdir()))
    git(queue.fork, "fetch", "--quiet")
    git(queue.fork, "rebase", "--quiet", "--strategy=recursive", "-Xdiff-algorithm=myers", target)  # as merge-file
    assert queue.json("rebase", target)["tree"] == git_line(queue.fork, "rev-parse", "HEAD^{tree}")
    assert len(queue.series()) == int(git_line(queue.fork, "rev-list", "--count", f"{target}.."))
