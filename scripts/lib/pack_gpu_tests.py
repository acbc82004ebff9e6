"""Write a folder that builds and tests this checkout with no network. scripts/pack-gpu-tests runs this.

The folder is a patchq project of its own. Its upstream is an archive of the pin without the large files that no build
reads, and it has a wheel of every Python package that it needs.
"""

import argparse
import lzma
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

import tomlkit

from patchq.config import find_project

ROOT = Path(__file__).resolve().parents[2]
LIMIT = 64 << 20
OWN_FILES = ["patches", "bindings", "pyproject.toml", "tests/conftest.py", "tests/support", "tests/patches"]
OWN_FILES += ["scripts/lib/quantize.py", "scripts/lib/resume_tests.py"]
UNUSED_OF_UPSTREAM = ["models/*.gguf", "docs/ops", "benches", "media"]
UNUSED_OF_CMAKE = re.compile(r"cmake/data/(bin/(ccmake|cmake-gui|cpack|ctest)$|doc/|share/[^/]+/Help/)")
PIP = [sys.executable, "-m", "pip", "--quiet"]


def run(*command: object, cwd: Path = ROOT, **variables: str) -> bytes:
    return subprocess.check_output(list(map(str, command)), cwd=cwd, env=os.environ | variables)


def pack_project(folder: Path, scratch: Path) -> None:
    for name in os.fsdecode(run("git", "ls-files", "-z", *OWN_FILES)).split("\0")[:-1]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)

    run("patchq", "source", "--strict")  # edits that are in no patch would stay behind
    unused = [f":(exclude){pattern}" for pattern in UNUSED_OF_UPSTREAM]
    tar = run("git", "archive", "--prefix=upstream/", "upstream", *unused, cwd=find_project(ROOT).worktree)
    (folder / "upstream.tar.xz").write_bytes(lzma.compress(tar, preset=2))
    run("patchq", "init", "--archive", "upstream.tar.xz", cwd=folder, PATCHQ_CACHE=str(scratch / "cache"))

    settings = tomlkit.parse((ROOT / "patchq.toml").read_text())
    settings["upstream"] = tomllib.loads((folder / "patchq.toml").read_text())["upstream"]
    settings["build"]["repair"] = False  # the wheel stays on the machine that builds it
    (folder / "patchq.toml").write_text(tomlkit.dumps(settings))


def pack_wheels(folder: Path, scratch: Path, python: str) -> None:
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", scratch / "tool", ROOT)
    bindings = tomllib.loads((ROOT / "bindings/pyproject.toml").read_text())
    wanted = [*(scratch / "tool").iterdir(), "cmake", "ninja", *find_project(ROOT).config.test.requires]
    wanted += [*bindings["build-system"]["requires"], *bindings["project"]["dependencies"]]
    # pip takes each tag as it is written, so all up to glibc 2.28 are named.
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 29))]
    machine = [f"--python-version={python}", *(f"--platform={tag}_x86_64" for tag in tags)]
    run(*PIP, "download", "--dest", folder, "--only-binary=:all:", *machine, *wanted)

    # CMake's other programs and its manual would take a third of the limit.
    (cmake,) = folder.glob("cmake-*.whl")
    whole = shutil.move(cmake, scratch)
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(cmake, "w") as trimmed:
        for member in source.infolist():
            if not UNUSED_OF_CMAKE.match(member.filename):
                trimmed.writestr(member, source.read(member))


def main() -> None:
    parser = argparse.ArgumentParser("scripts/pack-gpu-tests")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--target", default="cuda", choices=["cuda", "vulkan", "sycl", "cpu"])
    parser.add_argument("--python", default="3.12")
    arguments = parser.parse_args()
    if arguments.folder.exists():
        parser.error(f"{arguments.folder} exists")

    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        folder = scratch / "pack"
        pack_project(folder, scratch)
        pack_wheels(folder / "wheels", scratch, arguments.python)
        shutil.copy(ROOT / "scripts/lib/run-gpu-tests.sh", folder / "run")
        (folder / "run").chmod(0o755)
        (folder / "target").write_text(f"{arguments.target}\n")
        size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        if size >= LIMIT:
            sys.exit(f"error: the folder would have {size >> 20} MiB, and the limit is {LIMIT >> 20}")
        shutil.move(folder, arguments.folder)
    print(f"Wrote {arguments.folder}: {size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
