"""Any bytes, read as a patch and applied to a small tree, may raise only PatchError. scripts/checks/fuzz runs this."""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
from queues import git, run

with atheris.instrument_imports(include=["patchq"]):
    from patchq.config.gate import PatchSettings
    from patchq.errors import PatchError
    from patchq.series.folder import PatchFile
    from patchq.series.metadata import describe
    from patchq.series.reader import read_patch
    from patchq.stack.store.apply_series import commit_series
    from patchq.stack.store.objects import Store

NUMBERS = b"".join(b"line %d\n" % number for number in range(20))
BLOB = bytes(range(256)) * 2
FILES = {"a.txt": NUMBERS, "d/crlf": b"a\r\nb\r\n", "d/é x": b"no newline", "blob": BLOB, "empty": b""}
CHANGES = [
    {"a.txt": NUMBERS.replace(b"line 2\n", b"-- two\n").replace(b"line 17\n", b"")},
    {"d/crlf": b"a\r\nc\r\n", "d/é x": b"other"},
    {"a.txt": None, "b.txt": NUMBERS + b"more\n", "c.txt": NUMBERS},
    {"blob": BLOB + b"\0more", "new.bin": b"\0\1\2"},
    {"empty": None, "empty/now a folder": b"x\n", "none": b""},
]


def commit(folder: Path, files: dict[str, bytes | None]) -> None:
    for name, data in files.items():
        if data is None:
            (folder / name).unlink()
        else:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(data)
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "[SYCL] Ändern\n\nWhy.\n\nTest: none (x)\nUpstream-Status: Pending")


def seeds(folder: Path) -> list[bytes]:
    """Each change as a mail, as a mail saved with CRLF, and as a plain diff below a DEP-3 header."""
    found = []
    for files in CHANGES:
        commit(folder, files)
        mail = run(folder, "git", "format-patch", "-1", "-C", "--stdout")
        plain = b"Description: x\nAuthor: A <a@example.com>\n\n" + mail[max(mail.find(b"\n--- "), 0) :]
        found += [mail, mail.replace(b"\n", b"\r\n"), plain]
        git(folder, "reset", "--quiet", "--hard", "HEAD^")
    headers = b"Subject: =?utf-8?b?eA==?=\nContent-Type: text/plain; charset=latin-1\nContent-Transfer-Encoding: "
    link = b"diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+d\n\\ No newline\n"
    mode = b"diff --git a/a.txt b/a.txt\nold mode 100644\nnew mode 100755\n"
    return [*found, found[0] + found[3], link, headers + b"quoted-printable\n\n" + mode]


def main() -> None:
    scratch = tempfile.TemporaryDirectory(dir=Path(sys.argv[1]).parent)
    folder = Path(scratch.name)
    git(folder, "init", "--quiet")
    commit(folder, dict(FILES))
    for number, seed in enumerate(seeds(folder)):
        Path(sys.argv[1], f"seed-{number}").write_bytes(seed)
    tree = git(folder, "rev-parse", "HEAD^{tree}")
    store = Store(folder / ".git")

    def one_input(data: bytes) -> None:
        with suppress(PatchError):
            describe(read_patch("1.patch", data), PatchSettings())
            store.read_commit(commit_series(store, "", tree, [PatchFile("1.patch", data)]).head)

    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
