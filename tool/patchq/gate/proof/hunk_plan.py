"""For each hunk of a patch, the tree without it, or the reason why none is needed."""

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from patchq.build.incremental import SOURCES
from patchq.errors import PatchError
from patchq.gate.proof.clean_room import Variant
from patchq.gate.proof.inert import is_same_code
from patchq.gate.proof.leave_out import Reducer
from patchq.gate.proof.verdict import Trial
from patchq.gate.trees import Layer, Trees, carry
from patchq.series.declarations import read_excuse
from patchq.series.metadata import Metadata
from patchq.series.model import SYMLINK
from patchq.series.pieces import Piece, pieces_of
from patchq.stack.store.apply_series import patched
from patchq.stack.store.objects import Store
from patchq.treepath import show


class HunkVerdict(StrEnum):
    """What the tests show of a hunk. The best comes first, and counts where targets differ."""

    TESTED = "tested"
    NEEDED = "needed to build"
    INERT = "inert"
    EXCUSED = "excused"
    UNTESTED = "untested"


@dataclass
class HunkResult:
    line: int  # in the patch file
    path: str
    verdict: HunkVerdict = HunkVerdict.UNTESTED
    reason: str = ""
    without: Variant | None = None  # None where no trial is needed, or none is possible
    put_back: Variant | None = None  # the same series with the hunk
    trials: list[Trial] = field(default_factory=list)


def plan_hunks(trees: Trees, reducer: Reducer, patch: Metadata, keep: Callable[[str], bool]) -> list[HunkResult]:
    layer = trees.layers[trees.index(patch.file)]
    parsed, excuses = layer.patch, list(filter(None, map(read_excuse, patch.untested_hunks)))
    results = []
    for piece in pieces_of(parsed):
        results.append(result := HunkResult(piece.line, show(piece.change.path)))
        before, after = [layer.before, *layer.steps][piece.commit : piece.commit + 2]
        try:
            lacking = patched(trees.store, before, patch.file, piece.taken_from(parsed.commits[piece.commit]))[0]
        except PatchError:
            lacking = None
        excuse = next((excuse for excuse in excuses if excuse.covers(piece.change, piece.hunk)), None)
        if lacking and _is_inert(trees.store, after, lacking):
            result.verdict, result.reason = HunkVerdict.INERT, "it changes only comments or layout"
        elif excuse or keep(os.fsdecode(piece.change.path)):
            result.verdict, result.reason = HunkVerdict.EXCUSED, excuse.reason if excuse else "it is in `test.keep`"
        elif lacking := lacking and _with_later_commits(trees.store, layer, piece, lacking):
            _add_variants(result, trees, reducer, layer, lacking)
        else:
            result.reason = "it cannot be taken out alone, as the same patch changes its lines again"
    return results


def _is_inert(store: Store, tree: str, lacking: str) -> bool:
    for path in store.differences(tree, lacking):
        having, other = store.leaf(tree, path), store.leaf(lacking, path)
        if not (having and other) or having[0] != other[0] or having[0] == SYMLINK:
            return False
        if not is_same_code(os.fsdecode(path), store.data(having[1]), store.data(other[1])):
            return False
    return True


def _with_later_commits(store: Store, layer: Layer, piece: Piece, lacking: str) -> str | None:
    """Return the tree with the patch's commits after the piece's, or None on a conflict."""
    tree: str | None = lacking
    for before, after in itertools.pairwise(layer.steps[piece.commit :]):
        tree = tree and carry(store, before, after, tree)
    return tree


def _add_variants(result: HunkResult, trees: Trees, reducer: Reducer, layer: Layer, lacking: str) -> None:
    reduced = reducer.vary(layer.file.file, lacking)
    if reduced.without == reduced.put_back:
        result.reason = "taking it out changes nothing, as a later patch undoes or repeats it"
        return
    files = [other.file for other in trees.layers if other.file.file not in reduced.dependents]
    others = f" and {', '.join(reduced.dependents)}" if reduced.dependents else ""
    # Without a hunk of a header, the patch's own sources are the likeliest not to compile.
    sources = tuple(path for path in trees.store.differences(layer.before, layer.after) if path.endswith(SOURCES))
    is_source = all(path.endswith(SOURCES) for path in trees.store.differences(layer.after, lacking))
    label = f"without its hunk at line {result.line}{others}"
    result.without = Variant(reduced.without, files, label, suspects=() if is_source else sources)
    label = f"without {', '.join(reduced.dependents)}" if reduced.dependents else "with the whole series, again"
    result.put_back = Variant(reduced.put_back, files, label)
