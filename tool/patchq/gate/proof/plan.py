"""The trees on which a patch's tests are tried."""

import os
from dataclasses import dataclass, field

from patchq.config import Project
from patchq.gate.lint import Linted
from patchq.gate.mutants import apply_mutants
from patchq.gate.not_started import is_test_material
from patchq.gate.proof.cache import Run
from patchq.gate.proof.clean_room import Variant
from patchq.gate.proof.leave_out import Reduced, Reducer
from patchq.gate.proof.verdict import ADD_A_TEST, MEND_THE_MUTANT, Proof, ProofResult, Role, Trial
from patchq.gate.trees import copy_paths
from patchq.series.metadata import Metadata


@dataclass
class ProofPlan:
    patch: Metadata
    whole: Run
    trials: list[Trial] = field(default_factory=list)  # the controls join them as they fall due
    dependents: list[str] = field(default_factory=list)
    with_added_files: Variant | None = None  # without the patch, but for the files that it adds
    adds_only_tests: bool = False
    settled: ProofResult | None = None  # the verdict, where no trial could show anything


def plan_proof(project: Project, linted: Linted, reducer: Reducer, patch: Metadata, whole: Run) -> ProofPlan:
    """Plan for a patch whose tests have passed on the whole series, in the run `whole`."""
    plan = ProofPlan(patch, whole)
    if patch.kind != "feature":
        reduced = reducer.leave_out(patch.file)
        if reduced.without == reduced.put_back:
            reason = "leaving it out changes nothing: it is undone, or `test.keep` keeps all of it"
            return ProofPlan(patch, whole, settled=ProofResult(Proof.VACUOUS, reason, ADD_A_TEST))
        _add_absence(plan, linted, reduced)
    # One failure catches a mutant, unless it is of a case that the whole series skips.
    enough = 1 + sum(len(outcome.skipped) for outcome in whole.outcomes)
    for mutant in apply_mutants(project, linted.trees, patch.mutants):
        if mutant.error:
            reason = f"its mutant is of no use: {mutant.error.message}"
            return ProofPlan(patch, whole, settled=ProofResult(Proof.BROKEN, reason, MEND_THE_MUTANT))
        variant = Variant(mutant.after, [*linted.files, mutant.file], f"with the mutant {mutant.file.file}", enough)
        plan.trials.append(Trial(Role.MUTANT, variant))
    return plan


def _add_absence(plan: ProofPlan, linted: Linted, reduced: Reduced) -> None:
    store, plan.dependents = linted.trees.store, reduced.dependents
    kept = [file for file in linted.files if file.file not in reduced.dependents]
    if reduced.put_back != linted.trees.top:
        plan.trials.append(Trial(Role.PUT_BACK, Variant(reduced.put_back, kept, "without its dependents")))
    others = [file for file in kept if file.file != plan.patch.file]
    label = "without it and its dependents" if reduced.dependents else "without it"
    plan.trials.append(Trial(Role.WITHOUT, Variant(reduced.without, others, label)))

    # A test can fail in silence for want of a file that the patch adds. Only trying it with those files tells.
    added = [
        path for path in store.differences(reduced.without, reduced.put_back) if not store.leaf(reduced.without, path)
    ]
    tree = copy_paths(store, reduced.without, reduced.put_back, added)
    if tree != reduced.put_back and added:
        plan.with_added_files = Variant(tree, others, f"{label}, but with the files that it adds")
    plan.adds_only_tests = tree == reduced.put_back and all(is_test_material(os.fsdecode(path)) for path in added)
