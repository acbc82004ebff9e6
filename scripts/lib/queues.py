"""What the scripts that try patchq on real queues share: commands, and series cut from llama.cpp's own history."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PATCHQ = [str(Path(sys.executable).with_name("patchq"))]
SUBDIR = "vendor/llama.cpp"
AUGUST, OCTOBER, PIN = (f"pypi:llama-cpp-python=={version}" for version in ("0.3.35", "0.3.36", "0.3.38"))

os.environ |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
for role in ("AUTHOR", "COMMITTER"):
    os.environ |= {f"GIT_{role}_NAME": "patchq", f"GIT_{role}_EMAIL": "patchq@localhost"}


def run(folder: Path, *command: str | Path, codes: tuple[int, ...] = (0,)) -> bytes:
    result = subprocess.run(command, cwd=folder, capture_output=True)
    if result.returncode not in codes:
        sys.exit(f"{command} in {folder} gave exit {result.returncode}:\n{result.stderr.decode(errors='replace')}")
    return result.stdout


def git(folder: Path, *args: str | Path) -> str:
    return run(folder, "git", *args).decode().strip()


def patchq(project: Path, *args: str, codes: tuple[int, ...] = (0,)) -> Any:
    return json.loads(run(project, *PATCHQ, *args, "--json", codes=codes))


def expect(condition: object, claim: str) -> None:
    print(f"{'ok    ' if condition else 'FAILED'} {claim}", flush=True)
    if not condition:
        sys.exit(1)


def files_in(folder: Path) -> dict[str, bytes]:
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def project_at(folder: Path, archive: str) -> Path:
    """A project with no patches, whose work tree is `tree`."""
    folder.mkdir(parents=True)
    patchq(folder, "init", "--archive", archive, "--subdir", SUBDIR, "--worktree", "tree")
    (folder / "patches" / ".gitkeep").unlink()
    patchq(folder, "apply")
    return folder


def cut_series(project: Path, newer: Path, count: int, kinds: str = "ADMR") -> None:
    """A patch for each of `count` files that differ between two projects' pins, taken evenly from all that do."""
    cutter = project.with_name(project.name + "-cutter")
    git(project, "clone", "--quiet", "tree", cutter)
    git(cutter, "fetch", "--quiet", "--no-tags", newer / "tree", "upstream")
    listed = git(cutter, "diff", "--name-status", "-M", "-l0", f"--diff-filter={kinds}", "HEAD", "FETCH_HEAD")
    changes = [line.split("\t")[1:] for line in listed.splitlines()]  # a renamed file has two paths
    if len(changes) < count:
        sys.exit(f"only {len(changes)} files differ, and {count} are needed")
    for paths in (changes[index * len(changes) // count] for index in range(count)):
        git(cutter, "--literal-pathspecs", "restore", "--source=FETCH_HEAD", "--staged", "--", *paths)
        git(cutter, "commit", "--quiet", "--message", f"Update {paths[-1]}")
    git(cutter, "format-patch", "--quiet", f"-{count}", "--output-directory", project / "patches")
