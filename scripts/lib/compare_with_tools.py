"""Apply every patch under a folder with patchq, GNU patch and `git apply`, and compare the trees.

Each patch gets a source made from its own context lines, by a reader that shares no code with patchq's, and a second
one in which those lines have moved down. Modes are compared too. The tools are told the -p level, and patchq must find
it. Where no source fits, the tools are asked if they can read the patch, and patchq must then read it too.

The exit code is 1 if patchq made a tree that neither tool makes, with no warning.
Usage: scripts/checks/patch-tools FOLDER... [--verbose]
"""

import argparse
import gzip
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from multiprocessing import Pool
from pathlib import Path

from patchq.errors import PatchError
from patchq.series.folder import PatchFile
from patchq.series.model import EXECUTABLE, REGULAR, SYMLINK, Blob
from patchq.series.unlisted import looks_like_a_patch
from patchq.stack.store.apply_series import commit_series
from patchq.stack.store.temporary import TemporaryStore
from patchq.stack.worktree.worktree import make_git_dir

UNIFIED = re.compile(rb"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @")
CONTEXT = re.compile(rb"\*\*\* (\d+)(?:,(\d+))? \*{4}")
MAX_LINES = 200_000
MOVED_BY = 7  # lines
# From the best to the worst.
OUTCOMES = [
    "same tree",
    "same tree, with a warning",
    "another tree, with a warning",
    "refused",
    "WRONG TREE",
]


class NoSourceError(Exception):
    """No one source fits the patch's context."""


def name_in(line):
    name = line[4:].rstrip(b"\r\n").partition(b"\t")[0]
    return re.sub(rb" +(\d{4}-\d\d-\d\d|\w{3} \w{3} ).*", b"", name).strip(b'" ')


def old_lines_of_unified(lines, index):
    """Return the first line's number, the lines that the hunk expects, and the index behind it."""
    match = UNIFIED.match(lines[index])
    old_left, new_left, old = int(match[2] or 1), int(match[3] or 1), []
    index += 1
    while old_left > 0 or new_left > 0:
        line = lines[index] if index < len(lines) else b"\n"
        line = line if line[:1] in b" +-" else b" " + line
        index += 1
        if index < len(lines) and lines[index].startswith(b"\\"):
            line, index = line.removesuffix(b"\n"), index + 1
        old_left, new_left = old_left - (line[:1] != b"+"), new_left - (line[:1] != b"-")
        old += [line[1:]] if line[:1] != b"+" else []
    return int(match[1]), old, index


def old_lines_of_context(lines, index):
    first, sides = int(CONTEXT.match(lines[index])[1]), [[], []]
    for side in sides:
        index += 1
        while index < len(lines) and lines[index][:2] in (b"  ", b"- ", b"+ ", b"! "):
            side.append(lines[index])
            index += 1
    return first, [line[2:] for line in sides[0] or sides[1] if line[:1] != b"+"], index


def sources_of(data):
    """Return the lines that each file must have, by its name in the patch and their numbers."""
    lines, files, index = data.split(b"\n"), {}, 0
    lines = [line + b"\n" for line in lines[: -1 if data.endswith(b"\n") else None]]
    known = None
    while index < len(lines):
        line, following = lines[index], b"".join(lines[index + 1 : index + 2])
        is_pair = (line[:4], following[:4]) in ((b"--- ", b"+++ "), (b"*** ", b"--- ")) and not CONTEXT.match(line)
        if is_pair or (line.startswith(b"+++ ") and following.startswith(b"@@ ")):
            following = following if is_pair else line
            old, new = name_in(line), name_in(following)
            is_moved = any(line.startswith((b"rename to ", b"copy to ")) for line in lines[max(index - 2, 0) : index])
            name = old if is_moved or new == b"/dev/null" or (new.startswith(old) and old) else new
            is_saved_with_crlf = following.endswith(b"\r\n")  # which GNU patch takes for a file with LF
            is_new = old == b"/dev/null" or name in files
            known = {} if is_new else files.setdefault(name, {})
            index += 2 if is_pair else 1
        elif known is not None and (UNIFIED.match(line) or CONTEXT.match(line)):
            first, old, index = (old_lines_of_unified if line[:1] == b"@" else old_lines_of_context)(lines, index)
            if first + len(old) > MAX_LINES:
                raise NoSourceError
            old = [re.sub(rb"\r(?=\n?\Z)", b"", line) for line in old] if is_saved_with_crlf else old
            known.update(enumerate(old, first))
            if first and not old:
                known.setdefault(first, b"line %d\n" % first)
        else:
            index += 1
    return {name: known for name, known in files.items() if known}


def make_source(data, strip, moved_by):
    files = {}
    for name, known in sources_of(data).items():
        parts = [part for part in re.split(rb"/+", name)[strip:] if part != b"."]
        if not parts or {b"", b"..", b".git"} & {*parts}:
            raise NoSourceError
        lines = [known.get(n, b"line %d\n" % n) for n in range(1, max(known) + 1)]
        # Above each run of known lines, but for one at the very top, which the tools may tie to the file's start.
        for number in sorted((n for n in known if n > 1 and n - 1 not in known), reverse=True):
            lines[number - 1 : number - 1] = [b"above %d\n" % number] * moved_by
        files[b"/".join(parts)] = b"".join(lines)
    return files


def run_tool(command, files, patch, folder):
    """Return the files that a tool leaves, or None if it refuses the patch."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, data in files.items():
        (path := folder / os.fsdecode(name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    environment = os.environ | {"GIT_CEILING_DIRECTORIES": str(folder.parent)}
    if subprocess.run(command, cwd=folder, input=patch, capture_output=True, env=environment).returncode:
        return None
    paths = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return {os.fsencode(path.relative_to(folder)): file_at(path) for path in paths}


def file_at(path):
    if path.is_symlink():
        return SYMLINK, os.fsencode(path.readlink())
    return EXECUTABLE if path.stat().st_mode & 0o100 else REGULAR, path.read_bytes()


def can_a_tool_read(data, strip, folder):
    """Whether either tool finds a well-formed diff in the patch, whatever files there are."""
    environment = os.environ | {"LC_ALL": "C", "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    options = {"cwd": folder, "input": data, "capture_output": True, "env": environment}
    if subprocess.run(["git", "apply", "--numstat", f"-p{strip}"], **options).returncode == 0:
        return True
    # GNU patch gives 1 for a hunk that finds no file, and 2 for a patch that it cannot read.
    return subprocess.run(["patch", "--dry-run", "--force", f"-p{strip}"], **options).returncode < 2


def run_patchq(store, files, data):
    """Return the files that patchq leaves, and whether it warned."""
    base = store.edit("", {name: store.add_blob(Blob(REGULAR, content)) for name, content in files.items()})
    record = commit_series(store, "", base, [PatchFile("x.patch", data)])
    entries = {path: store.leaf(record.tree, path) for path in store.differences("", record.tree)}
    return {path: (mode, store.data(id_)) for path, (mode, id_) in entries.items()}, bool(record.notes)


def compare_on_a_source(data, strip, moved_by, folder, store):
    """Return the outcome, and for a refusal its cause. None if neither tool applies the patch to that source."""
    gnu = ["patch", f"-p{strip}", "--fuzz=0", "--force", "--no-backup-if-mismatch"]
    try:
        files = make_source(data, strip, moved_by)
        trees = [run_tool(tool, files, data, folder / "tree") for tool in (gnu, ["git", "apply", f"-p{strip}"])]
    except (NoSourceError, OSError):
        return None
    if trees == [None, None]:
        return None
    try:
        ours, has_warned = run_patchq(store, files, data)
    except PatchError as error:
        return "refused", error.cause
    if ours not in trees:
        return "another tree, with a warning" if has_warned else "WRONG TREE", ""
    return "same tree, with a warning" if has_warned else "same tree", ""


def compare(path):
    """Return the worse outcome on the two sources for one patch, and for a refusal its cause."""
    data = path.read_bytes()
    data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    names = re.findall(rb"^(?:\+\+\+|diff --git) (\S+)", data, re.MULTILINE)
    is_whole = any(b"/" not in name for name in names) or re.search(rb"^--- (\S+)\.orig\s.*\n\+\+\+ \1\s", data, re.M)
    strip = 0 if is_whole else 1
    with tempfile.TemporaryDirectory() as name:
        store = TemporaryStore(TEMPLATE)
        results = [compare_on_a_source(data, strip, moved_by, Path(name), store) for moved_by in (0, MOVED_BY)]
        if any(results):
            return path, *max(filter(None, results), key=lambda result: OUTCOMES.index(result[0]))
        if not can_a_tool_read(data, strip, Path(name)):
            return path, "neither tool reads it", ""
    try:
        PatchFile("x.patch", data).parse()
    except PatchError as error:
        return path, "refused", error.cause
    return path, "read by all, but no source fits", ""


def use_template(folder):
    global TEMPLATE
    TEMPLATE = folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--verbose", action="store_true", help="name each patch that does not give the same tree")
    arguments = parser.parse_args()
    wrong = 0
    with tempfile.TemporaryDirectory() as name:
        make_git_dir(template := Path(name, "git"))
        for folder in arguments.folders:
            outcomes, causes = Counter(), Counter()
            with Pool(initializer=use_template, initargs=[template]) as pool:
                patches = [path for path in sorted(folder.rglob("*")) if looks_like_a_patch(path)]
                for path, outcome, cause in pool.imap(compare, patches, 16):
                    outcomes[outcome] += 1
                    causes[re.sub(r"\S*[\d/.]\S*", "_", cause)] += 1
                    if outcome == "WRONG TREE" or (arguments.verbose and not outcome.startswith("same")):
                        print(f"{outcome}: {path} {cause}")
            print(f"{folder}: {len(patches)} patches")
            for text, count in [*outcomes.most_common(), *((f"  {c}", n) for c, n in causes.most_common() if c)]:
                print(f"  {count:6}  {text}")
            wrong += outcomes["WRONG TREE"]
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
