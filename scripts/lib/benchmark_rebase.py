"""The CPU time of `patchq rebase` against `git rebase`, as whole processes with their children.

    scripts/benchmarks/rebase                           this repository's series, from its pin to October's
    scripts/benchmarks/rebase --bumps OLLAMA LLAMA_CPP  each bump in a clone of Ollama, with one of upstream
    scripts/benchmarks/rebase --scale                   a made-up project, and one ten times its size

git has both commits already, and takes the patch's side in a conflict, as `--dry-run` does. The exit code is 1 if the
two differ on which patch is the first to conflict, or on the tree where none does.
"""

import argparse
import itertools
import json
import os
import re
import resource
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from queues import OCTOBER, PATCHQ, PIN, ROOT, expect, git, patchq, project_at, run

os.environ["GIT_EDITOR"] = "true"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed patchq has its bytecode


def add_version(upstream: Path, tag: str, source: Path, revision: str) -> None:
    """Give `upstream` a commit with a revision's files, but for any that a partial clone lacks."""
    listed = git(
        source, "rev-list", "--objects", "--no-object-names", "--missing=print", f"{revision}^{{tree}}"
    ).split()
    ids = {name for name in listed if not name.startswith("?")}
    present = "".join(f"{name}\n" for name in listed if name in ids).encode()
    pack = subprocess.run(["git", "pack-objects", "-q", "--stdout"], cwd=source, input=present, capture_output=True)
    subprocess.run(["git", "index-pack", "--stdin"], cwd=upstream, input=pack.stdout, capture_output=True, check=True)
    rows = run(source, "git", "ls-tree", "-r", revision).splitlines(keepends=True)
    kept = b"".join(row for row in rows if b" blob " in row[:12] and row.split()[2].decode() in ids)
    git(upstream, "read-tree", "--empty")
    subprocess.run(["git", "update-index", "--index-info"], cwd=upstream, input=kept, check=True)
    git(upstream, "tag", tag, git(upstream, "commit-tree", "-m", tag, git(upstream, "write-tree")))


def new_case(folder: Path) -> tuple[Path, Path]:
    """Return an empty upstream, which is to get the tags `old` and `new`, and an empty patch folder."""
    (folder / "project" / "patches").mkdir(parents=True)
    git(folder, "init", "--quiet", "upstream")
    return folder / "upstream", folder / "project" / "patches"


def own_series(work: Path) -> Iterator[Path]:
    folder = work / "own"
    if not folder.exists():
        upstream, patches = new_case(folder)
        for tag, archive in (("old", PIN), ("new", OCTOBER)):
            add_version(upstream, tag, project_at(folder / tag, archive) / "tree", "upstream")
        shutil.copytree(ROOT / "patches", patches, dirs_exist_ok=True)
    yield folder


def pin_at(project: Path, clone: Path, commit: str) -> str:
    """The commit of upstream that Ollama pinned at one of its own, if the clone has it."""
    text = run(project, "git", "show", f"{commit}:Makefile.sync", codes=(0, 128)).decode()
    match = re.search(r"^FETCH_HEAD=(\S+)", text, re.MULTILINE)
    if not match:
        return ""
    return run(clone, "git", "rev-parse", "-q", "--verify", f"{match[1]}^{{commit}}", codes=(0, 1)).decode().strip()


def patches_at(project: Path, commit: str) -> dict[str, bytes]:
    names = git(project, "ls-tree", "--name-only", f"{commit}:llama/patches").splitlines()
    return {n: run(project, "git", "show", f"{commit}:llama/patches/{n}") for n in names if n.endswith(".patch")}


def bumps(work: Path, project: Path, clone: Path) -> Iterator[Path]:
    for commit in git(project, "log", "--reverse", "--format=%h", "-G^FETCH_HEAD", "--", "Makefile.sync").split():
        old, new, folder = pin_at(project, clone, f"{commit}^"), pin_at(project, clone, commit), work / commit
        if old and new and not folder.exists():
            upstream, patches = new_case(folder)
            add_version(upstream, "old", clone, old)
            add_version(upstream, "new", clone, new)
            for name, data in patches_at(project, f"{commit}^").items():
                (patches / name).write_bytes(data)
        if old and new:
            yield folder


def made_up(work: Path, count: int) -> Path:
    """`count` patches on 50 files each. Upstream edits every tenth file, and moves every fifth patched one."""
    folder = work / f"{count}-patches"
    if folder.exists():
        return folder
    upstream, patches = new_case(folder)
    stream = []
    for tag in ("old", "new"):
        stream.append(f"commit refs/tags/{tag}\ncommitter U <u@example.org> 1 +0000\ndata 0\n")
        for group, number in itertools.product(range(count), range(50)):
            text = "".join(f"{group} {number} {line}\n" for line in range(200))
            is_moved = tag == "new" and number == 0 and group % 5 == 0
            text += "new\n" if tag == "new" and number % 10 == 0 else ""
            stream.append(f"M 100644 inline d{group}/{'moved' if is_moved else number}\ndata {len(text)}\n{text}\n")
    subprocess.run(["git", "fast-import", "--quiet"], cwd=upstream, input="".join(stream).encode(), check=True)
    for group in range(count):
        hunk = f"@@ -4,3 +4,3 @@\n {group} 0 3\n-{group} 0 4\n+ours\n {group} 0 5\n"
        (patches / f"{group:04}.patch").write_text(f"Why.\n\n--- a/d{group}/0\n+++ b/d{group}/0\n{hunk}")
    return folder


def cpu_time(work: Callable[[], object]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def git_rebase(clone: Path, *options: str) -> int | None:
    """Rebase to the end, and return the index of the first commit at which git stopped."""
    first = None
    run(clone, "git", "rebase", "--quiet", *options, "--onto", "new", "old", codes=(0, 1))
    while (position := clone / ".git" / "rebase-merge" / "msgnum").exists():
        first = int(position.read_text()) - 1 if first is None else first
        git(clone, "add", "--all")
        run(clone, "git", "rebase", "--continue", codes=(0, 1))
    return first


def prepare(folder: Path) -> bool:
    """Apply the series, and give git a clone with the same commits. False if the series does not apply."""
    project, clone = folder / "project", folder / "by-git"
    commit = git(folder / "upstream", "rev-parse", "old")
    (project / "patchq.toml").write_text(f'[upstream]\ngit = "../upstream"\ncommit = "{commit}"\n')
    if subprocess.run([*PATCHQ, "apply"], cwd=project, capture_output=True).returncode:
        return False
    if not clone.exists():
        git(folder, "clone", "--quiet", "project/third_party/upstream", clone)
        git(clone, "config", "gc.auto", "0")
        git(clone, "config", "merge.directoryRenames", "true")
        git(clone, "tag", "series")
        git(clone, "tag", "old", "upstream")
        git(clone, "fetch", "--quiet", "../upstream", "tag", "new")
    return True


def measure(folder: Path, rounds: int) -> tuple[float, float]:
    """Print one case's row, and return the times of `--dry-run` and of git."""
    project, clone = folder / "project", folder / "by-git"
    outcomes = [patch["outcome"] for patch in patchq(project, "rebase", "new", "--dry-run", codes=(0, 1))["patches"]]
    (folder / "outcomes.json").write_text(json.dumps(outcomes))
    first = outcomes.index("conflict") if "conflict" in outcomes else None
    git(clone, "reset", "--quiet", "--hard", "series")
    if git_rebase(clone) != first:
        expect(False, f"{folder.name}: git stops first at the same patch")
    times: list[list[float]] = [[], [], []]
    for _ in range(rounds):
        git(clone, "reset", "--quiet", "--hard", "series")
        git(clone, "reflog", "expire", "--expire=all", "--all")
        git(clone, "prune")  # or git would find the last round's results stored already, as no real rebase does
        times[0].append(cpu_time(partial(git_rebase, clone, "--strategy-option=theirs")))
        times[1].append(cpu_time(partial(run, project, *PATCHQ, "rebase", "new", "--dry-run", codes=(0, 1))))
        if first is None:
            times[2].append(cpu_time(partial(run, project, *PATCHQ, "rebase", "new")))
            if git(project / "third_party/upstream", "write-tree") != git(clone, "write-tree"):
                expect(False, f"{folder.name}: git gives the same tree")
            run(project, *PATCHQ, "undo")
    by_git, dry = statistics.median(times[0]), statistics.median(times[1])
    whole = f"{statistics.median(times[2]):8.2f}" if times[2] else ""
    counts = f"{len(outcomes):8}{outcomes.count('conflict'):10}"
    print(f"{folder.name:14}{counts}{by_git:8.2f}{dry:10.2f}{dry / by_git:6.2f}x{whole}", flush=True)
    return dry, by_git


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bumps", nargs=2, type=lambda name: Path(name).resolve(), metavar=("PROJECT", "UPSTREAM"))
    parser.add_argument("--scale", action="store_true")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="make the cases here, or use those that it has")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = (arguments.keep or Path(name)).resolve()
        if arguments.scale:
            cases = iter([made_up(work, 50), made_up(work, 500)])
        else:
            cases = bumps(work, *arguments.bumps) if arguments.bumps else own_series(work)
        print(f"{'CPU seconds':14} patches conflicts     git --dry-run  ratio  rebase")
        results = []
        for folder in cases:
            os.environ["PATCHQ_CACHE"] = str(folder / "cache")
            if prepare(folder):
                results.append(measure(folder, arguments.rounds))
            else:
                print(f"{folder.name:14}its series does not apply to its pin")
    dry, by_git = (sum(column) for column in zip(*results, strict=True))
    if arguments.scale:
        print(f"Ten times the size costs {results[1][0] / results[0][0]:.1f} times as much.")
    else:
        print(f"In all, --dry-run takes {dry:.2f} s and git {by_git:.2f} s: {dry / by_git:.2f}x.")


if __name__ == "__main__":
    main()
