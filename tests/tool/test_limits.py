"""Input past a stated limit is refused by the real command, under a cap on memory and CPU time."""

import base64
import gzip
import hashlib
import resource
import subprocess
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import pytest

from patchq import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can cap a process's memory")

MIB = 1 << 20


def refusal(queue, command="apply", *, code=1):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (768 * MIB,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (15, 15))

    result = subprocess.run(
        [sys.executable, "-m", "patchq", command], cwd=queue.root, preexec_fn=cap, capture_output=True, text=True
    )
    assert result.returncode == code and "Traceback" not in result.stderr, result.stderr
    assert not queue.worktree.exists()
    return result.stdout + result.stderr


def binary_change(path, kind, size, data, header="new file mode 100644\n"):
    deflated = zlib.compress(data)
    chunks = [deflated[i : i + 26] for i in range(0, len(deflated), 26)]
    lines = "".join(f"{chr(64 + len(chunk))}{base64.b85encode(chunk, pad=True).decode()}\n" for chunk in chunks)
    return f"diff --git a/{path} b/{path}\n{header}GIT binary patch\n{kind} {size}\n{lines}\n"


def test_the_manual_states_each_limit():
    manual = (Path(__file__).parents[2] / "docs/reference/patches.md").read_text().partition("## Limits")[2]
    stated = [str(limit) for limit in vars(limits).values() if isinstance(limit, limits.Limit)]
    assert stated and [limit for limit in stated if limit not in manual] == []


def test_too_many_patches(queue):
    for number in range(limits.PATCH_COUNT.most + 1):
        (queue.patches / f"{number}.patch").touch()
    assert "10,001 patches, and the limit is 10,000" in refusal(queue)
    assert "limit is 10,000" in refusal(queue, "check")


@pytest.mark.parametrize(("sizes", "said"), [([129], "limit of 128 MiB"), ([120] * 40, "limit of 512 MiB")])
def test_large_patch_files(queue, sizes, said):
    for number, size in enumerate(sizes):
        with (queue.patches / f"{number}.patch").open("wb") as file:
            file.truncate(size * MIB)
    assert said in refusal(queue)


def test_too_many_lines(queue):
    (queue.patches / "1.patch").write_bytes(b"--- /dev/null\n+++ b/x\n@@ -0,0 +1,30000000 @@\n" + b"+\n" * 30_000_000)
    assert "limit of 2,000,000 lines" in refusal(queue)


def test_a_hunk_for_a_file_of_too_many_lines(queue):
    (queue.patches / "1.patch").write_text(binary_change("x", "literal", 40 * MIB, b"a\n" * 20 * MIB))
    (queue.patches / "2.patch").write_text("--- a/x\n+++ b/x\n@@ -1,2 +1,2 @@\n-a\n+b\n a\n")
    assert "x is longer than the limit of 2,000,000 lines" in refusal(queue)


@pytest.mark.parametrize("path", ["a/" * 2000 + "x", "a " * 200_000], ids=["deep", "spaces"])
def test_long_paths(queue, path):
    (queue.patches / "1.patch").write_text(f"diff --git a/{path} b/{path}\nnew file mode 100644\n")
    assert "limit of 1,024 bytes" in refusal(queue)


def test_a_binary_patch_of_a_huge_file(queue):
    (queue.patches / "1.patch").write_text(binary_change("x", "literal", 8 << 30, b"x"))
    assert "limit is 256 MiB" in refusal(queue)


def test_a_binary_patch_that_inflates_past_its_declared_size(queue):
    (queue.patches / "1.patch").write_text(binary_change("x", "literal", 10, bytes(50 * MIB)))
    assert "damaged" in refusal(queue)


def test_a_delta_that_makes_a_huge_file(queue):
    delta = b"\x07" + b"\x80\x80\x80\x80\x20" + b"\x90\x07" * 100  # from 7 bytes to 8 GiB
    (queue.patches / "1.patch").write_text(binary_change("src/a.c", "delta", len(delta), delta, header=""))
    assert "limit is 256 MiB" in refusal(queue)


def test_many_binary_files_that_are_each_within_the_limit(queue):
    (queue.patches / "1.patch").write_text("".join(binary_change(n, "literal", 200 * MIB, b"") for n in range(50)))
    assert "adds more than the limit of 512 MiB" in refusal(queue)


@pytest.mark.parametrize("command", ["apply", "check"])
def test_copies_across_patches(queue, command):
    (queue.patches / "0.patch").write_text(binary_change("x", "literal", 20 * MIB, bytes(20 * MIB)))
    for n in range(1, 28):
        (queue.patches / f"{n}.patch").write_text(f"diff --git a/x b/{n}\ncopy from x\ncopy to {n}\n")
    assert "25.patch:1" in (said := refusal(queue, command)) and "adds more than the limit of 512 MiB" in said


def test_a_long_hunk_that_does_not_apply_is_explained_at_its_first_difference(queue):
    lines = "".join(f"+{n % 7}\n" for n in range(20_000))
    (queue.patches / "1.patch").write_text(f"--- /dev/null\n+++ b/x\n@@ -0,0 +1,20000 @@\n{lines}")
    removed = "".join(f"-{'other' if n == 15_000 else n % 7}\n" for n in range(20_000))
    (queue.patches / "2.patch").write_text(f"--- a/x\n+++ /dev/null\n@@ -1,20000 +0,0 @@\n{removed}")
    assert "! other" in refusal(queue)


def header(name, size=0, kind=tarfile.REGTYPE, link=""):
    info = tarfile.TarInfo(name)
    info.size, info.type, info.linkname = size, kind, link
    return gzip.compress(info.tobuf(tarfile.GNU_FORMAT))


ZEROS = gzip.compress(bytes(MIB))  # gzip streams may be joined
ARCHIVES = {
    "one member": (header("e/x", 4096 * MIB) + ZEROS * 4096, "limit of 2,048 MiB"),
    "many members": (b"".join(header(f"e/{n}", 20 * MIB) + ZEROS * 20 for n in range(90)), "100 times its own size"),
    "hard links": (
        header("e/x", MIB) + ZEROS + b"".join(header(f"e/{n}", 0, tarfile.LNKTYPE, "e/x") for n in range(300)),
        "100 times its own size",
    ),
    "long name": (header("e/x", 2000 * MIB, tarfile.GNUTYPE_LONGNAME) + ZEROS * 2000, "one of its headers"),
}


def pin_archive(queue, file):
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    queue.configure(upstream=f'tree = "{queue.tree}"\n[[upstream.archives]]\npath = "{file.name}"\nsha256 = "{digest}"')


@pytest.mark.parametrize("kind", ARCHIVES)
def test_a_tar_file_that_expands_hugely(queue, kind):
    data, said = ARCHIVES[kind]
    (file := queue.root / "a.tar.gz").write_bytes(data)
    pin_archive(queue, file)
    assert said in refusal(queue, code=3)


def test_a_zip_file_that_expands_hugely(queue):
    with zipfile.ZipFile(file := queue.root / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
        for number in range(30):
            zipped.writestr(f"e/{number}", bytes(10 * MIB))
    pin_archive(queue, file)
    assert "100 times its own size" in refusal(queue, code=3)
