"""Compare three changes token by token, to tell whether a resolution undoes upstream's change within a line."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from patchq.stack.replay.stretches import END, START, Lines, changed_ranges
from patchq.treepath import show

TOKEN = re.compile(rb"[\w\x80-\xff]+|\S")
WORD = re.compile(rb"[\w\x80-\xff]+")


@dataclass(frozen=True)
class TokenEdit:
    """A run of changed tokens. `old` and `new` are its places among all the tokens of the file, before and after."""

    path: bytes
    old: range
    new: range
    removed: list[bytes]
    added: list[bytes]


def edits_in(path: bytes, old: Lines, new: Lines, ranges: Iterable[tuple[range, range]]) -> list[TokenEdit]:
    """Return the edits within these runs of changed lines."""
    old_tokens, old_starts = _split(old)
    new_tokens, new_starts = _split(new)
    edits = []
    for gone, come in ranges:
        old_start = old_starts[gone.start]
        new_start = new_starts[come.start]
        before = _as_lines(old_tokens[old_start : old_starts[gone.stop]])
        after = _as_lines(new_tokens[new_start : new_starts[come.stop]])
        for removed, added in changed_ranges(before, after):
            was = range(old_start + removed.start - 1, old_start + removed.stop - 1)
            now = range(new_start + added.start - 1, new_start + added.stop - 1)
            edits.append(TokenEdit(path, was, now, old_tokens[was.start : was.stop], new_tokens[now.start : now.stop]))
    return edits


def _split(lines: Lines) -> tuple[list[bytes], list[int]]:
    """Return a file's tokens, and where among them each line starts."""
    by_line = [TOKEN.findall(line) for line in lines]
    return list(itertools.chain.from_iterable(by_line)), [0, *itertools.accumulate(map(len, by_line))]


def _as_lines(tokens: list[bytes]) -> Lines:
    return [START, *(token.hex().encode() + b"\n" for token in tokens), END]


def _removed(edits: Iterable[TokenEdit]) -> Counter[bytes]:
    return Counter(token for edit in edits for token in edit.removed)


def _added(edits: Iterable[TokenEdit]) -> Counter[bytes]:
    return Counter(token for edit in edits for token in edit.added)


def undone(patch: list[TokenEdit], upstream: list[TokenEdit], resolution: list[TokenEdit]) -> str:
    """Say what the resolution undoes of upstream's edits, or return "".

    The patch's edits and upstream's are made to the base, and the resolution's to upstream's version.
    """
    taken_out = {(edit.path, place) for edit in patch for place in edit.old}
    own_additions = _added(resolution) - _added(patch)

    # Beyond the patch's tokens, it may remove only what upstream has put in their place, one for one.
    dropped = _removed(resolution) - _removed(patch)
    if _removed(patch) & _added(patch):  # the patch moves code, and upstream's new tokens may move with it
        dropped -= own_additions & (_added(upstream) - _removed(upstream))
    in_their_place = _added(edit for edit in upstream if any((edit.path, place) in taken_out for place in edit.old))
    allowance = _removed(patch) - _added(patch) - _removed(resolution)
    if dropped - in_their_place or dropped.total() > allowance.total():
        example = max(dropped - in_their_place or dropped, key=len)
        return f"it drops or moves what upstream wrote in the conflict, such as `{show(example)}`"

    # Punctuation is too common to count as brought back, but at the place where upstream has removed it.
    for edit in upstream:
        nearby = _added(
            other
            for other in resolution
            if other.path == edit.path and other.old.start <= edit.new.stop and edit.new.start <= other.old.stop
        )
        for place, token in zip(edit.old, edit.removed, strict=True):
            is_back = token in nearby or (WORD.match(token) and token not in _added(upstream))
            if token in own_additions and (edit.path, place) not in taken_out and is_back:
                return f"it brings back `{show(token)}`, which upstream has removed in the conflict"
    return ""
