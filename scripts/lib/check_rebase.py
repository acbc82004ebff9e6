"""Move series between real commits of llama.cpp, in a temporary folder. Nothing is compiled.

    scripts/checks/rebase

It downloads two sdists of llama-cpp-python, and takes this repository as it is at HEAD.
"""

import re
import tempfile
import tomllib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from queues import OCTOBER, PIN, ROOT, cut_series, expect, files_in, git, patchq, project_at, run

OCTOBER_COMMIT = "0c1e57098bba43ac29e6e3b677cdceebdd22334f"
_CONFLICT = re.compile(rb"^<{7} .*?^={7}\n(.*?)^>{7} [^\n]*\n", re.MULTILINE | re.DOTALL)


def rebase(project: Path, archive: str, resolve: Callable[[str, str], None]) -> Any:
    """`resolve` gets the patch and the path of each conflict."""
    report = patchq(project, "rebase", "--archive", archive, codes=(0, 1))
    while stopped := [patch for patch in report["patches"] if patch["outcome"] == "conflict"]:
        for path in stopped[0]["conflicts"]:
            resolve(stopped[0]["file"], path)
        report = patchq(project, "rebase", "--continue", codes=(0, 1))
    print(f"       {archive}: {dict(Counter(patch['outcome'] for patch in report['patches']))}")
    return report


def state(project: Path, worktree: Path) -> object:
    checkout = git(worktree, "rev-parse", "HEAD", "upstream"), git(worktree, "status", "--porcelain", "--ignored")
    return (project / "patchq.toml").read_bytes(), files_in(project / "patches"), checkout


def there_and_back(project: Path) -> None:
    """On the way there, a conflict goes the patch's way. On the way back, its file is as the patch first left it."""
    git(project.parent, "clone", "--quiet", ROOT, project)
    first = patchq(project, "apply")
    worktree, commits = Path(first["worktree"]), {patch["file"]: patch["commit"] for patch in first["patches"]}
    before, settings = state(project, worktree), (project / "patchq.toml").read_bytes()

    def take_the_patchs_side(_: str, path: str) -> None:
        (worktree / path).write_bytes(_CONFLICT.sub(rb"\1", (worktree / path).read_bytes()))
        git(worktree, "add", path)

    there = rebase(project, OCTOBER, take_the_patchs_side)
    pin = tomllib.loads((project / "patchq.toml").read_text())["upstream"]
    expect(pin["commit"] == OCTOBER_COMMIT and len(pin["archives"]) == 1, "this repository's series is on October")
    by_git = project.with_name("by-git-am")
    git(project, "clone", "--quiet", "--branch=upstream", worktree, by_git)
    git(by_git, "am", "--quiet", "--keep-cr", *sorted((project / "patches").iterdir()))
    expect(git(by_git, "rev-parse", "HEAD^{tree}") == there["tree"], "git am gives the same tree from its files")

    back = rebase(project, PIN, lambda patch, path: git(worktree, "checkout", commits[patch], "--", path))
    expect((project / "patchq.toml").read_bytes() == settings, "back on the pin, patchq.toml has its old bytes")
    expect([patch["file"] for patch in patchq(project, "apply")["patches"]] == list(commits), "every patch is kept")
    expect(back["tree"] == first["tree"], "the series gives its old tree")
    patchq(project, "undo")
    patchq(project, "undo")
    expect(state(project, worktree) == before, "two undos restore all, byte for byte")


def taken_upstream(project: Path) -> None:
    cut_series(project_at(project, OCTOBER), project_at(project.with_name("pin"), PIN), 65)
    worktree, cut = project / "tree", files_in(project / "patches")
    expect(len(patchq(project, "apply")["patches"]) == 65, "65 patches cut from upstream's changes apply on October")
    expect(not patchq(project, "export")["changes"] and files_in(project / "patches") == cut, "export changes none")

    licence = (worktree / "LICENSE").read_bytes() + b"\nA line of our own.\n"
    (worktree / "LICENSE").write_bytes(licence)
    git(worktree, "commit", "--all", "--message", "Our own")
    (own,) = (change["file"] for change in patchq(project, "export")["changes"])
    before = state(project, worktree)
    outcomes = [patch["outcome"] for patch in patchq(project, "rebase", "--archive", PIN)["patches"]]
    expect(outcomes == ["upstream"] * 65 + ["clean"], "a rebase to the pin finds all 65 upstream")
    kept = list(files_in(project / "patches")), run(worktree, "git", "diff", "--name-only", "upstream")
    expect(kept == ([own], b"LICENSE\n") and (worktree / "LICENSE").read_bytes() == licence, "and keeps the 66th")
    patchq(project, "undo")
    expect(state(project, worktree) == before, "undo restores all, byte for byte")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        there_and_back(Path(name, "clone"))
        taken_upstream(Path(name, "october"))
