import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.queue import git

ROOT = Path(__file__).parents[2]


@pytest.fixture
def clone(tmp_path):
    """A repository of the project's files as they stand, with nothing built."""
    folder = tmp_path / "a clone"
    for name in git(ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard").decode().split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--no-gpg-sign", "-qm", "All")
    return folder


@pytest.fixture
def install(tmp_path):
    """Installs into a new environment, and returns a function that runs its Python outside any checkout."""

    def make(requirement):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)

        def python(*args, cwd=tmp_path):
            return subprocess.check_output([tmp_path / "env/bin/python", *args], cwd=cwd, text=True)

        pip = [sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python"]
        subprocess.run([*pip, "install", "--quiet", "--no-compile", requirement], cwd=tmp_path, check=True)
        return python

    return make
