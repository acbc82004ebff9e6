"""Whether builds and tests vouch for a resolution: its patch is proven, and all that was resolved is needed."""

import os

from patchq.bump.candidates import Candidate
from patchq.bump.model import Attempt
from patchq.bump.scope import Extra, lines_at
from patchq.gate.hunks import HunkVerdict, try_hunks
from patchq.gate.proofs import Proof, ProofResult
from patchq.lab.bench import Bench
from patchq.lab.experiment import Experiment, conduct
from patchq.lab.outcome import FAILURES, STOPS, Cause
from patchq.lab.rooms import Variant
from patchq.lab.run import Subject
from patchq.lab.trees import carry
from patchq.series.pieces import Piece
from patchq.stack.replay.stretches import changed_ranges
from patchq.stack.store.layers import Layer
from patchq.stack.store.objects import Store


def objection_to(attempt: Attempt, extras: list[Extra], proof: ProofResult, candidate: Candidate, bench: Bench) -> str:
    """Say why the attempt may not be taken, or return "". `proof` is of its patch, on the candidate."""
    if proof.verdict not in (Proof.PROVEN, Proof.FEATURE):
        return f"with it the patch is {proof.verdict}: {proof.reason}"
    store = candidate.linted.trees.store
    file = candidate.names[attempt.pick.file]

    def is_resolved(layer: Layer, piece: Piece) -> bool:
        return layer.steps[piece.commit] == attempt.tree and _is_resolved(store, attempt, piece)

    hunks = try_hunks(candidate.project, candidate.linted, bench, {file: proof}, is_resolved)[file]
    if not hunks:
        return "nothing of the patch is left in the conflict"
    for hunk in hunks:
        if hunk.verdict not in (HunkVerdict.TESTED, HunkVerdict.NEEDED):
            return f"a resolved hunk of {hunk.path} is {hunk.verdict}: {hunk.reason}"

    whole = proof.trials[0]
    subject = Subject.of_patch(candidate.project, candidate.linted.metadata[file])
    for extra in extras:
        tree = carry(store, attempt.tree, extra.without, whole.variant.tree)
        if tree is None:
            return f"its own change at {extra.place} cannot be tried by itself"
        changed = Variant(tree, whole.variant.patches, f"without the resolution's change at {extra.place}")
        experiment = Experiment(subject, whole, changed, whole.variant)
        conduct(bench, [experiment])
        if extra.is_elsewhere and experiment.effect.cause is not Cause.NOT_BUILT:
            return f"the build does not need its change at {extra.place}, a file that the patch leaves alone"
        if experiment.effect.cause not in (*FAILURES, *STOPS):
            return f"no test needs its change at {extra.place}, which neither upstream nor the patch made"
    return ""


def _is_resolved(store: Store, attempt: Attempt, piece: Piece) -> bool:
    """Whether the piece has anything that the merge did not give by itself."""
    path = piece.change.path
    marked = attempt.pick.marked
    ranges = changed_ranges(lines_at(store, marked, path), lines_at(store, attempt.tree, path))
    if piece.hunk and ranges:
        start = piece.hunk.new_start
        return any(come.start <= start + len(piece.hunk.new) and start <= come.stop for _, come in ranges)
    return bool(ranges) or os.fsdecode(path) in attempt.pick.conflicts
