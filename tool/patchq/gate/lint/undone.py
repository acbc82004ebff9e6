"""Find the patches that a later one wholly undoes, without trying every pair."""

from collections import Counter, defaultdict

from patchq.lab.trees import carry
from patchq.series.model import Patch
from patchq.stack.store.layers import Layer
from patchq.stack.store.objects import Store

# A path, and a line with its sign; or a path and nothing, which stands for any change to it.
_Mark = tuple[bytes, bytes]
_OPPOSITE = {b"+": b"-", b"-": b"+", b"": b""}


def find_undoers(store: Store, layers: list[Layer], patches: dict[str, Patch]) -> dict[str, str]:
    """Return, for each patch that is undone, the first patch after which taking it back changes nothing."""
    undoers = {}
    later: dict[_Mark, list[int]] = defaultdict(list)
    for index in reversed(range(len(layers))):
        layer = layers[index]
        patch = patches[layer.file.file]
        marks = _marks(patch)
        # Each of its lines must be taken back by some patch, which spares most patches any merge.
        takers = [later.get((path, _OPPOSITE[line[:1]] + line[1:]), []) for path, line in marks]
        if takers and all(takers):
            for other in (layers[position] for position in _candidates(takers)):
                if carry(store, layer.after, layer.before, other.after) == other.after:
                    undoers[layer.file.file] = other.file.file
                    break
        for mark in {*marks, *((path, b"") for path in patch.paths)}:
            later[mark].append(index)
    return undoers


def _candidates(takers: list[list[int]]) -> list[int]:
    """Return the positions at which a patch takes a line back, from the first by which all can have been."""
    earliest = max(positions[-1] for positions in takers)
    return sorted({position for positions in takers for position in positions if position >= earliest})


def _marks(patch: Patch) -> set[_Mark]:
    """Return the lines that a patch adds or removes on balance. If there are none, return its paths."""
    balance: Counter[_Mark] = Counter()
    for change in (change for commit in patch.commits for change in commit.changes):
        for line in (line for hunk in change.hunks for line in hunk.lines):
            balance[change.path, line[1:].strip()] += line.startswith(b"+") - line.startswith(b"-")
    lines = {(path, (b"+" if count > 0 else b"-") + text) for (path, text), count in balance.items() if count}
    return lines or {(path, b"") for path in patch.paths}
