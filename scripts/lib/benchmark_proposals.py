"""How good the explanations and proposals of `patchq rebase` are, on each bump in a clone of Ollama. It builds nothing.

    scripts/benchmarks/proposals OLLAMA LLAMA_CPP [--keep FOLDER] [--verbose]

A proposal is right if the maintainers' own series for the new pin has its text there, between the same two lines and
but for white space. A conflict's commits are right if they include the first one of upstream's at which the patch stops
merging, which `git merge-file` finds by trying each version of its files.
"""

import argparse
import os
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from benchmark_rebase import bumps, patches_at, pin_at
from queues import git, run

from patchq.config import Config, Project
from patchq.config.pin import Upstream
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile, read_folder
from patchq.stack.replay.model import PickOutcome, Rule
from patchq.stack.replay.rebaser import Rebaser
from patchq.stack.store.apply_series import commit_series
from patchq.stack.store.layers import layers_of
from patchq.stack.store.temporary import TemporaryStore
from patchq.stack.worktree.worktree import make_git_dir


def text_at(store, tree, path):
    entry = store.leaf(tree, os.fsencode(path))
    return store.data(entry[1]) if entry else b""


def squeezed(text):
    return re.sub(rb"\s+", b"", text)


def is_as_written(store, pick, region, written):
    """Whether the maintainers' tree has each place at which the proposed one has the region's text."""
    if region.rule is Rule.MOVED:
        places = re.findall(r"^in (.*):\n(?:-.*\n)*((?:\+.*\n)*)", region.proposed, re.MULTILINE)
        return all(
            has_with_neighbours(store, pick, path, re.sub(r"(?m)^\+", "", added), written) for path, added in places
        )
    return has_with_neighbours(store, pick, region.path, region.proposed, written)


def has_with_neighbours(store, pick, path, text, written):
    lines = [squeezed(line) for line in text_at(store, pick.proposal.tree, path).splitlines() if line.strip()]
    wanted = [squeezed(line) for line in text.encode().splitlines() if line.strip()]
    starts = [start for start in range(len(lines)) if lines[start : start + len(wanted)] == wanted]
    theirs = squeezed(text_at(store, written, path))
    places = (lines[max(start - 1, 0) : start + len(wanted) + 1] for start in starts)
    # The line next to it may be a marker of another conflict.
    return all(b"".join(line for line in place if line[:7] not in (b"<" * 7, b">" * 7)) in theirs for place in places)


def merge_file(folder, base, ours, theirs, *options):
    """Return git's merge of three texts, and whether it is clean."""
    for name, data in (("base", base), ("ours", ours), ("theirs", theirs)):
        (folder / name).write_bytes(data)
    command = ["git", "merge-file", "--stdout", *options, "ours", "base", "theirs"]
    result = subprocess.run(command, cwd=folder, capture_output=True)
    return result.stdout, result.returncode == 0


def versions_of(clone, old, new, path):
    """Yield each commit that changes a file, with its text, through renames. The text is None once it is deleted."""
    while True:
        for commit in git(clone, "rev-list", "--reverse", "--first-parent", f"{old}..{new}", "--", path).split():
            result = subprocess.run(["git", "cat-file", "blob", f"{commit}:{path}"], cwd=clone, capture_output=True)
            if result.returncode == 0:
                yield commit, result.stdout
                continue
            rows = run(clone, "git", "diff-tree", "-r", "-M", "--name-status", f"{commit}^", commit, codes=(0, 128))
            renamed = re.search(rf"^R\d+\t{re.escape(path)}\t(.*)", rows.decode(), re.MULTILINE)
            if not renamed:
                yield commit, None
                return
            old, path = f"{commit}^", renamed[1]
            break
        else:
            return


def versions_back(clone, old, new, path):
    """Yield each commit that a pin which goes back leaves behind, with the file's text before it."""
    for commit in git(clone, "rev-list", "--first-parent", f"{new}..{old}", "--", path).split():
        yield commit, run(clone, "git", "cat-file", "blob", f"{commit}^:{path}", codes=(0, 128)) or None


def first_to_conflict(store, clone, old, new, layers, folder):
    """Return the first commit at which the last of these patches does not merge. The others go their own way."""
    order = git(clone, "rev-list", "--reverse", "--first-parent", f"{old}..{new}").split()
    versions = versions_of if order else versions_back
    order = order or git(clone, "rev-list", "--first-parent", f"{new}..{old}").split()
    found = []
    for path in map(os.fsdecode, store.differences(layers[-1].before, layers[-1].after)):
        changes = [[text_at(store, tree, path) for tree in (layer.before, layer.after)] for layer in layers]
        *earlier, (before, after) = (change for change in changes if change[0] != change[1])
        for commit, text in versions(clone, old, new, path):
            for base, theirs in earlier if text is not None else ():
                text = merge_file(folder, base, text, theirs, "--theirs")[0]
            if text is None or not merge_file(folder, before, text, after)[1]:
                found.append(commit)
                break
    return min(found, key=order.index, default="")


def measure(case, ollama, clone, folder, counts, is_verbose):
    old, new = (pin_at(ollama, clone, commit) for commit in (f"{case.name}^", case.name))
    old_tree, new_tree = git(case / "upstream", "rev-parse", "old:", "new:").split()
    make_git_dir(folder / "git")
    (folder / "git/objects/info/alternates").write_text(str(case / "upstream/.git/objects"))
    store = TemporaryStore(folder / "git")
    files = read_folder(case / "project/patches")
    series = commit_series(store, "", old_tree, files)
    layers = layers_of(store, series, files)
    later = [PatchFile(name, data) for name, data in patches_at(ollama, case.name).items()]
    written = layers_of(store, commit_series(store, "", new_tree, later), later)

    project = Project(folder, Config(Upstream(str(clone), old)))
    rebaser = Rebaser(project, store, files, series, Reporter())
    picks = rebaser.onto(Upstream(str(clone), new), new_tree, past_conflicts=True).picks
    counts["patches"] += len(files)
    for index, file in enumerate(files):
        conflicts = [pick for pick in picks if pick.file == file.file and pick.outcome == PickOutcome.CONFLICT]
        if not conflicts:
            continue
        counts["conflicts"] += 1
        counts["whole"] += all(pick.proposal and pick.proposal.is_whole for pick in conflicts)
        # Where the maintainers dropped or renamed the patch, their whole series counts.
        tree = next((layer for layer in written if layer.file.name == file.name), written[-1]).after
        for pick in conflicts:
            for region in pick.regions:
                is_right = bool(region.rule) and is_as_written(store, pick, region, tree)
                counts[region.rule] += 1
                counts[region.rule, "right"] += is_right
                if region.rule and squeezed(region.proposed.encode()) != squeezed(region.upstream.encode()):
                    counts["adding"] += 1
                    counts["adding", "right"] += is_right
                if is_verbose and region.rule and not is_right:
                    print(f"not as written: {case.name} {file.file} {region.path}:{region.line} ({region.rule})")
        named = {commit.commit for pick in conflicts for commit in pick.commits}
        first = first_to_conflict(store, clone, old, new, layers[: index + 1], folder)
        counts["named"] += len(named)
        counts["first named"] += first in named
        if is_verbose and first not in named:
            print(f"not named: {case.name} {file.file} {first[:12] or 'no commit stops it merging'}")


def share(part, whole):
    return f"{part} of {whole} ({part / max(whole, 1):.0%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ollama", type=Path)
    parser.add_argument("clone", type=Path, metavar="llama_cpp")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="make the cases here, or use those that it has")
    parser.add_argument("--verbose", action="store_true", help="name each miss")
    arguments = parser.parse_args()
    ollama, clone = arguments.ollama.resolve(), arguments.clone.resolve()
    counts = Counter()
    with tempfile.TemporaryDirectory() as work:
        for case in bumps((arguments.keep or Path(work)).resolve(), ollama, clone):
            with tempfile.TemporaryDirectory() as folder:
                measure(case, ollama, clone, Path(folder), counts, arguments.verbose)
    rules = [rule for rule in Rule if rule]
    proposed = sum(counts[rule] for rule in rules)
    print(f"patches that conflict        {share(counts['conflicts'], counts['patches'])}")
    print(f"  with a whole proposal      {share(counts['whole'], counts['conflicts'])}")
    print(
        f"  with the first commit      {share(counts['first named'], counts['conflicts'])}, of {counts['named']} named"
    )
    print(f"regions with a proposal      {share(proposed, proposed + counts[Rule.NONE])}")
    print(f"  as the maintainers wrote   {share(sum(counts[rule, 'right'] for rule in rules), proposed)}")
    for rule in rules:
        print(f"    {rule:25}{share(counts[rule, 'right'], counts[rule])}")
    print(f"  where not upstream's text  {share(counts['adding', 'right'], counts['adding'])}")


if __name__ == "__main__":
    main()
