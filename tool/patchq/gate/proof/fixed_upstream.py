"""Tell a test that never showed anything from one that stopped showing it when the pin moved."""

import shlex
from dataclasses import dataclass

from patchq.config import Project
from patchq.gate.lint import Linted
from patchq.gate.proof.verdict import Proof, ProofResult, Role
from patchq.json_state import read_state, write_state


@dataclass(frozen=True)
class _LastVerdict:
    verdict: Proof
    pin: str


@dataclass(frozen=True)
class _LastVerdicts:
    patches: dict[str, _LastVerdict]


def mark_fixed_upstream(
    project: Project, linted: Linted, target: str, results: dict[str, ProofResult], pin_changed: bool
) -> None:
    """Mark the vacuous patches that were proven at another pin, or have no earlier verdict and whose pin has moved."""
    file = project.scratch() / "verdicts" / f"last-{target}.json"
    stored = read_state(file, _LastVerdicts)
    last = stored.patches if stored else {}
    for patch in linted.files:
        result = results.get(patch.file)
        if not result or result.verdict not in (Proof.PROVEN, Proof.VACUOUS):
            continue
        name = patch.name or patch.file
        if result.verdict is Proof.VACUOUS and any(run.passed for run in result.runs(Role.WITHOUT)):
            if name in last:
                result.fixed_upstream = last[name].verdict is Proof.PROVEN and last[name].pin != linted.trees.base
            else:
                result.fixed_upstream = pin_changed
        if result.fixed_upstream:
            result.reason = f"probably fixed upstream: since the pin moved, {result.reason}"
            result.remedy = (
                f"Read upstream's change, and if it covers this, run `patchq drop {shlex.quote(patch.file)}`."
            )
        else:
            last[name] = _LastVerdict(result.verdict, linted.trees.base)
    write_state(file, _LastVerdicts(last))
