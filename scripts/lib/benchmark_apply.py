"""patchq and its peers, in turn and as whole processes, each in a tree of its own. scripts/benchmarks/apply runs it."""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from queues import AUGUST, PATCHQ, PIN, cut_series, git, patchq, project_at

RESET = "git reset -q --hard upstream && git clean -qfdx"
USUAL = "reset, clean, git am --3way"
# Each is a program that it needs, and a command that resets the tree and applies the series in ../patches.
PEERS = {
    USUAL: ("git", f"{RESET} && git am -q --3way --keep-cr ../patches/*"),
    "reset, clean, one git apply": ("git", f"{RESET} && git apply --index ../patches/*"),
    "quilt pop -a, push -a": ("quilt", "quilt pop -afq; quilt push -aq"),
    "StGit delete, import": ("stg", "stg init; stg delete ..; cat ../patches/* | stg import --mbox --keep-cr"),
}
CHANGED, IDLE = "patchq apply, first patch changed", "patchq apply, nothing to do"
os.environ |= {"QUILT_PATCHES": "../patches", "QUILT_SERIES": "../series"}


def timed(folder: Path, *command: str) -> tuple[float, int]:
    """Seconds, and the peak memory in MB of the largest process."""
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log).pid, 0)
        seconds = time.perf_counter() - started
        if status:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read().decode(errors='replace')}")
    return seconds, usage.ru_maxrss // 1000


def change_first_patch(project: Path, mark: int) -> None:
    """Its first added line, so that the tree and every later commit change too."""
    first = min((project / "patches").iterdir())
    text, found = re.subn(rb"(?m)^\+(?!\+\+).*$", b"+edit %d" % mark, first.read_bytes(), count=1)
    if not found:
        sys.exit(f"{first} adds no line")
    first.write_bytes(text)


def tree_of(folder: Path) -> str:
    git(folder, "add", "--all", "--force", "--", ".", ":!.pc")
    return git(folder, "write-tree")


def measure(project: Path, rounds: int) -> None:
    names = sorted(path.name for path in (project / "patches").iterdir())
    (project / "series").write_text("".join(f"{name}\n" for name in names))
    peers = {name: command for name, (program, command) in PEERS.items() if shutil.which(program)}
    folders = {name: project / f"peer-{number}" for number, name in enumerate(peers)}
    for folder in folders.values():
        git(project, "clone", "--quiet", "--branch=upstream", "tree", folder)
        git(folder, "switch", "--quiet", "--create", "peer")

    times: dict[str, list[tuple[float, int]]] = {name: [] for name in (CHANGED, IDLE, *peers)}
    for mark in range(1 + rounds):  # the first round fills the trees, and does not count
        change_first_patch(project, mark)
        for name in (CHANGED, IDLE):
            times[name].append(timed(project, *PATCHQ, "apply"))
        for name, command in peers.items():
            times[name].append(timed(folders[name], "bash", "-c", command))

    medians = {name: statistics.median(seconds for seconds, _ in runs[1:]) for name, runs in times.items()}
    print(f"{len(names)} patches")
    for name, median in medians.items():
        peak = max(memory for _, memory in times[name])
        print(f"  {name:36}{median:7.3f} s{median / medians[USUAL]:7.2f}x{peak:6} MB", flush=True)

    ours = patchq(project, "apply")["tree"]
    if others := [name for name, folder in folders.items() if tree_of(folder) != ours]:
        sys.exit(f"another tree than patchq's: {', '.join(others)}")
    print(f"  All give tree {ours[:12]}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        pin = project_at(Path(name, "pin"), PIN)
        for count in sys.argv[1:] or ["65", "650"]:
            project = project_at(Path(name, count), AUGUST)
            cut_series(project, pin, int(count), kinds="M")
            measure(project, rounds=11 if int(count) < 100 else 3)
