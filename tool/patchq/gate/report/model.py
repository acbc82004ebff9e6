"""A report holds plain values only, so that it can be saved on one machine and merged and shown on another."""

from collections import Counter
from dataclasses import dataclass, field

from patchq.config.values import require
from patchq.gate.lint.finding import Finding
from patchq.gate.proof.verdict import FAULTS, Proof
from patchq.stack.replay.series_diff import SeriesDiff


@dataclass(frozen=True)
class RunEntry:
    role: str
    label: str
    outcome: str
    reason: str
    seconds: float | int
    cached: bool
    log: str
    output: str = ""  # the end of the log


@dataclass(frozen=True)
class PatchEntry:
    file: str
    verdict: str
    reason: str
    remedy: str
    position: int  # in the series, from 1
    line: int  # of its `Test:` trailer
    subject: str
    explanation: str
    upstream_status: str
    kind: str
    tests: list[str]
    paths: list[str]
    left_out: list[str]
    fixed_upstream: bool
    runs: list[RunEntry]
    controls: list[RunEntry] = field(default_factory=list)
    diff: str = ""

    def __post_init__(self) -> None:
        require(self.verdict in list(Proof), f"`{self.verdict}` is no verdict")


@dataclass(frozen=True)
class Report:
    target: str
    components: list[str]
    upstream: str
    tree: str  # empty if the series does not apply
    folder: str  # of the patches, from the top of the enclosing repository
    prove: bool
    strict: bool
    shard: list[int]
    patches: list[PatchEntry]
    unaffected: list[str]
    findings: list[Finding]
    series_diff: SeriesDiff | None = None  # with --since

    def __post_init__(self) -> None:
        require(len(self.shard) == 2, "`shard` must be two numbers")

    def fails(self, patch: PatchEntry) -> bool:
        """Whether its verdict fails the gate."""
        must_run = self.prove and (self.strict or not self.tree)
        return patch.verdict in FAULTS or (must_run and patch.verdict == Proof.NOT_RUN)

    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "error"]

    @property
    def ok(self) -> bool:
        return not self.errors() and not any(map(self.fails, self.patches))

    @property
    def summary(self) -> str:
        errors = len(self.errors())
        counts = {"error": errors, "warning": len(self.findings) - errors}
        found = ", ".join(f"{number} {level}{'s' * (number > 1)}" for level, number in counts.items() if number)
        verdicts = Counter(patch.verdict for patch in self.patches)
        parts = [f"{verdicts[verdict]} {verdict}" for verdict in Proof if verdicts[verdict]]
        parts += [f"{len(self.unaffected)} unaffected"] * bool(self.unaffected)
        patches = (", ".join(parts) or "none") if self.prove else f"{len(self.patches)} checked, with no build"
        shard = f" in shard {self.shard[0]} of {self.shard[1]}" if self.shard[1] > 1 else ""
        return f"Patches{shard}: {patches}. Findings: {found or 'none'}."
