"""Adopt the quilt queues of Debian's source packages, and compare each tree with the one that dpkg-source gives.

    scripts/checks/debian [PACKAGE...]

Needs apt-get and dpkg-source. The system's apt settings and lists are left alone.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from queues import expect, files_in, git, patchq, run


def apt_get(scratch: Path, *args: str) -> bytes:
    settings = {
        "Etc::SourceList": "sources.list",
        "Etc::SourceParts": "none",
        "State::Lists": "lists",
        "Cache": "cache",
    }
    return run(scratch, "apt-get", *(f"-oDir::{key}={scratch / name}" for key, name in settings.items()), *args)


def list_sources(scratch: Path) -> None:
    """From the mirror and the release that this machine's binary packages come from."""
    targets = run(scratch, "apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE)", "Label: Debian")
    if not targets:
        sys.exit("apt has no list of Debian's packages. Run `apt-get update`.")
    (scratch / "sources.list").write_bytes(b"deb-src " + targets.splitlines()[0] + b" main\n")
    (scratch / "lists" / "partial").mkdir(parents=True)
    apt_get(scratch, "update")


def check(scratch: Path, package: str) -> None:
    apt_get(scratch, "source", "--download-only", package)
    (description,), (original,) = scratch.glob(f"{package}_*.dsc"), scratch.glob(f"{package}_*.orig.tar.*z*")
    theirs, project = scratch / f"{package}-dpkg", scratch / f"{package}-patchq"
    run(scratch, "dpkg-source", "--no-check", "--extract", description, theirs)
    shutil.copytree(theirs / "debian" / "patches", project / "patches")
    before = files_in(project / "patches")
    for folder in ("debian", ".pc"):
        shutil.rmtree(theirs / folder)
    git(theirs, "init", "--quiet")
    (theirs / ".git" / "info" / "attributes").write_text("* -text -ident\n")
    git(theirs, "add", "--all", "--force")

    patchq(project, "init", "--archive", str(original))
    applied = patchq(project, "apply")
    expect(
        applied["tree"] == git(theirs, "write-tree"),
        f"{description.stem}: {len(applied['patches'])} patches give its tree",
    )
    patchq(project, "export")
    expect(files_in(project / "patches") == before, f"{description.stem}: export changes no byte")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        list_sources(Path(name))
        for package in sys.argv[1:] or ["cron", "unzip"]:
            check(Path(name), package)
