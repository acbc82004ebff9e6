"""The forgotten twin: a patch changes lines in one folder, and a sibling folder keeps the same lines."""

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from patchq.errors import UsageError
from patchq.gate.lint.finding import Finding
from patchq.lab.trees import Trees
from patchq.series.model import SUBMODULE, Hunk, Patch
from patchq.stack.store.objects import Store, TreeView
from patchq.treepath import show

_MIN_LETTERS = 8  # fewer, as in `return 0;` or a few braces, are alike by chance
_MAX_FILES = 3  # lines that more of a folder's files have are an idiom


@dataclass(frozen=True)
class _Twins:
    findings: list[Finding]


class _Search:
    """Finds a run of lines in a folder, whatever the white space and blank lines."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._text = cache(lambda blob: _squeeze(store.data(blob).split(b"\n")))
        self._files = cache(self._list)

    def _list(self, tree: str, folder: bytes) -> list[tuple[bytes, str]]:
        entries = {path: self._store.leaf(tree, path) for path in TreeView(self._store, tree).files_at(folder)}
        return [(path, entry[1]) for path, entry in entries.items() if entry and entry[0] != SUBMODULE]

    def places(self, tree: str, folder: bytes, needle: bytes) -> Iterator[str]:
        """Find the first place of these lines in each file."""
        for path, blob in self._files(tree, folder):
            at = self._text(blob).find(needle)
            if at >= 0:
                numbers = [n for n, line in enumerate(self._store.data(blob).split(b"\n"), 1) if line.strip()]
                above = self._text(blob).count(b"\n", 0, at)
                yield f"{show(path)}:{numbers[above]}"


def _squeeze(lines: list[bytes]) -> bytes:
    return b"\n".join([b"", *b"\n".join(lines).translate(None, b" \t\r\f\v").split(), b""])


def check_twins(trees: Trees, patches: dict[str, Patch], siblings: list[list[str]]) -> list[Finding]:
    layers = [(layer.file.file, layer.file.digest, layer.after) for layer in trees.layers]
    key = ["twins", siblings, trees.base, layers]
    return trees.memo.recall_record(key, _Twins, lambda: _Twins(list(_find_twins(trees, patches, siblings)))).findings


def _find_twins(trees: Trees, patches: dict[str, Patch], siblings: list[list[str]]) -> Iterator[Finding]:
    groups = [[_folder(trees, name) for name in group] for group in siblings]
    search = _Search(trees.store)
    for layer in (layer for layer in trees.layers if not layer.error):
        changes = [change for commit in patches[layer.file.file].commits for change in commit.changes]
        for change, group in itertools.product(changes, groups):
            own = next((folder for folder in group if (change.path + b"/").startswith(folder + b"/")), None)
            if not own:
                continue
            others = [folder for folder in group if folder != own]
            for line, needles in (block for hunk in change.hunks for block in _blocks(hunk)):
                # Lines that the patch leaves standing elsewhere in its own folder cannot be the fault that it fixes.
                for needle in (text for text in needles if not any(search.places(layer.after, own, text))):
                    found = [list(search.places(trees.top, other, needle)) for other in others]
                    places = [place for some in found if len(some) <= _MAX_FILES for place in some]
                    if places:
                        yield _finding(layer.file.file, line, show(change.path), places)
                    if places or not any(found):
                        break


def _folder(trees: Trees, name: str) -> bytes:
    folder = os.fsencode(name.removeprefix("./").strip("/"))
    exists = any(trees.store.entry(tree, folder) for tree in (trees.base, trees.top))
    if not exists and not any(layer.error for layer in trees.layers):
        message = f"patchq.toml: `check.siblings` names {name}, which the patched tree does not have"
        raise UsageError(message, hint="Correct or remove it. Its path starts from upstream's root.")
    return folder


def _blocks(hunk: Hunk) -> Iterator[tuple[int, list[bytes]]]:
    """Give each run of changed lines: its line in the patch, and its old text with more and more context."""
    old = hunk.old
    offset = 0
    start = 0
    for is_context, group in itertools.groupby(hunk.lines, key=lambda line: line.startswith(b" ")):
        lines = list(group)
        end = start + sum(not line.startswith(b"+") for line in lines)
        if not is_context:
            texts = (_squeeze(old[max(start - n, 0) : end + n]) for n in range(4))
            yield hunk.line + 1 + offset, [text for text in texts if len(re.findall(rb"\w", text)) >= _MIN_LETTERS]
        offset += len(lines)
        start = end


def _finding(file: str, line: int, path: str, places: list[str]) -> Finding:
    message = f"it changes {path}, and no patch changes the same lines at {', '.join(places)}"
    remedy = 'Make the change there too, or if it is not needed, set `allow = ["forgotten-twin"]` under [patches.NAME].'
    return Finding("forgotten-twin", file, line, message, remedy)
