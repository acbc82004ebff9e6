"""Move a submodule of the project to a commit. Doing it twice is harmless."""

from contextlib import suppress
from pathlib import Path

from patchq.config import Project
from patchq.enclosing import ask_git, top_folder
from patchq.git import GitError
from patchq.reporter import Reporter
from patchq.stack.replay.model import Gitlink
from patchq.upstream.remote import locate


def move_submodule(project: Project, link: Gitlink, reporter: Reporter) -> None:
    """Record the commit in the project's index. The checkout follows if it is at the old one and has no edits."""
    folder, top = project.root / link.path, top_folder(project.root)
    ask_git(top, "update-index", "--add", "--cacheinfo", f"160000,{link.after},{folder.relative_to(top)}")
    if not (folder / ".git").exists() or head_of(folder) == link.after:
        return
    with suppress(GitError):
        if head_of(folder) == link.before and not ask_git(folder, "status", "--porcelain", "--untracked-files=no"):
            fetch_into(project, folder, link.after)
            ask_git(folder, "checkout", "--quiet", "--detach", link.after)
            return
    reporter.warn(f"the checkout in {link.path} has not moved. `patchq source --into {link.path}` brings it along.")


def head_of(checkout: Path) -> str:
    try:
        return ask_git(checkout, "rev-parse", "--verify", "HEAD").decode().strip()
    except GitError:
        return ""


def fetch_into(project: Project, checkout: Path, commit: str) -> None:
    """Give a checkout of upstream this commit, if it lacks it."""
    try:
        ask_git(checkout, "cat-file", "-e", f"{commit}^{{commit}}")
    except GitError:
        is_shallow = ask_git(checkout, "rev-parse", "--is-shallow-repository").strip() == b"true"
        location = locate(project.root, project.config.upstream.git) or "origin"
        options = ["--depth=1"] if is_shallow else []
        ask_git(checkout, "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", *options, "--", location, commit)
