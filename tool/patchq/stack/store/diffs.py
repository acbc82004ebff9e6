"""The difference between two trees as patch text, whatever anyone's git settings."""

import re
from collections import Counter

from patchq.git import Git
from patchq.stack.store.objects import Store
from patchq.treepath import show

# All that `git diff-tree` would take from the repository's own configuration.
_SETTINGS = ("core.quotePath=true", "diff.suppressBlankEmpty=false", "diff.indentHeuristic=true", "diff.renameLimit=0")
# Only a binary change needs whole ids, and the length of git's short ones depends on what else it has stored.
_WHOLE_IDS = re.compile(rb"^index (\w{7})\w{33}\.\.(\w{7})\w{33}(?=.*\n(?!GIT binary patch\n))", re.MULTILINE)


def _diff_tree(store: Store, old: str, new: str, *options: str) -> bytes:
    """Run `git diff-tree` with no files and no index, so that no attribute applies."""
    store.write_out(old, new)
    nowhere = store.git_dir / "patchq"
    nowhere.mkdir(exist_ok=True)
    settings = (word for setting in (*_SETTINGS, "core.compression=1") for word in ("-c", setting))
    return Git(store.git_dir, nowhere).run(*settings, "diff-tree", "-p", *options, old, new, index=nowhere / "no-index")


def stat_and_diff(store: Store, old: str, new: str, strip: int = 1) -> tuple[bytes, bytes]:
    options = ["--stat=72", "--summary", "--binary", "--full-index", "-M" if strip < 2 else "--no-renames"]
    text = _diff_tree(store, old, new, *options, f"--src-prefix={'a/' * strip}", f"--dst-prefix={'b/' * strip}")
    stat, _, diff = text.partition(b"\n\n")
    return stat + b"\n", _WHOLE_IDS.sub(rb"index \1..\2", diff)


def plain_diff(store: Store, old: str, new: str) -> bytes:
    """Return a diff for reading: with no prefixes, and without the content of binary files."""
    return _diff_tree(store, old, new, "-M", "--no-prefix")


def changed_lines(store: Store, commit: str) -> Counter[tuple[str, str]]:
    """Count each line that a commit adds or removes, with its file's path."""
    stored = store.read_commit(commit)
    paths = store.changes(stored)
    old, new = (store.only(tree, paths) for tree in (store.tree_of(stored.parent), stored.tree))
    text = _diff_tree(store, old, new, "-U0", "-M", "--no-prefix", "--full-index")
    lines: Counter[tuple[str, str]] = Counter()
    for section in show(b"\n" + text).split("\ndiff --git ")[1:]:
        header, _, hunks = section.partition("\n@@")
        names = header.partition("\n")[0]
        moved = re.search(r"^rename to (.*)", header, re.MULTILINE)
        if moved:
            path = moved[1]
        else:
            path = names[: len(names) // 2]
        facts = re.findall(r"^(?:new mode|rename from|(?:new|deleted) file) .*", header, re.MULTILINE)
        if "\nBinary files " in header:
            facts += ["binary " + id_[:10] for id_ in re.findall(r"^index \w+\.\.(\w+)", header, re.MULTILINE)]
        lines.update((path, line) for line in (*facts, *re.findall(r"^[-+].*", hunks, re.MULTILINE)))
    return lines
