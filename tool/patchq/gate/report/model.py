"""The gate's results as plain values, which can be saved on one machine and merged and shown on another."""

from collections import Counter
from dataclasses import dataclass, field, replace
from enum import StrEnum

from patchq.config.values import require
from patchq.gate.hunks import HunkVerdict
from patchq.gate.lint.finding import Finding
from patchq.gate.proofs import FAULTS, Proof
from patchq.lab.outcome import Cause, Evidence, with_evidence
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
    cause: str = ""


@dataclass(frozen=True)
class HunkEntry:
    line: int  # in the patch file
    path: str
    verdict: str
    reason: str
    runs: list[RunEntry]
    cause: str = ""

    def __post_init__(self) -> None:
        require(self.verdict in list(HunkVerdict), f"`{self.verdict}` is no verdict of a hunk")


@dataclass(frozen=True)
class TargetVerdict:
    target: str
    verdict: str
    reason: str
    cause: str = ""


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
    diff_line: int = 1  # the line of the patch file at which `diff` starts
    hunks: list[HunkEntry] = field(default_factory=list)
    targets: list[TargetVerdict] = field(default_factory=list)  # in a report of several
    cause: str = ""
    evidence: str = ""

    def __post_init__(self) -> None:
        require(self.verdict in list(Proof), f"`{self.verdict}` is no verdict")

    @classmethod
    def absent(cls, file: str, position: int) -> "PatchEntry":
        """Return the entry of a patch that no run took."""
        entry = cls(file, Proof.NOT_RUN, "no report has it", "", position, 1, "", "", "", "", [], [], [], False, [])
        return replace(entry, cause=Cause.NOT_TRIED, evidence=Evidence.NONE)

    def verdict_on(self, target: str) -> str:
        return next((own.verdict for own in self.targets if own.target == target), "")


class SuiteVerdict(StrEnum):
    """Why one of upstream's tests does not pass with the series."""

    BROKEN = "broken"
    CANNOT_TELL = "cannot tell"
    DECLARED = "declared"
    UPSTREAM = "upstream"
    UNRELIABLE = "unreliable"


@dataclass(frozen=True)
class SuiteTest:
    name: str
    verdict: str
    reason: str
    patches: list[str] = field(default_factory=list)  # the one that changes it, or the candidates
    cause: str = ""

    def __post_init__(self) -> None:
        require(self.verdict in list(SuiteVerdict), f"`{self.verdict}` is no verdict of a suite's test")

    @property
    def fails(self) -> bool:
        return self.verdict in (SuiteVerdict.BROKEN, SuiteVerdict.CANNOT_TELL)


@dataclass(frozen=True)
class SuiteEntry:
    target: str
    passed: int  # as far as JUnit names the cases
    tests: list[SuiteTest]  # that did not pass
    run: RunEntry | None

    @property
    def summary(self) -> str:
        verdicts = Counter(test.verdict for test in self.tests)
        by_status = with_evidence("passed", Evidence.STATUS)
        parts = []
        if self.passed:
            parts = [f"{self.passed} passed"]
        return ", ".join(parts + [f"{verdicts[kind]} {kind}" for kind in SuiteVerdict if verdicts[kind]]) or by_status


def build_label(target: str, components: list[str], options: dict[str, str]) -> str:
    """Say what was built, such as "cpu with server"."""
    extras = [*components, *(f"{name}={value}" for name, value in sorted(options.items()))]
    if extras:
        return f"{target} with {', '.join(extras)}"
    return target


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
    series: list[str] = field(default_factory=list)  # every patch, also those that this run did not take
    options: dict[str, str] = field(default_factory=dict)  # of the build, besides its target and components
    hunks: bool = False
    suites: list[SuiteEntry] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)  # the labels of the runs, in a report of several
    # What the shards of one run must agree on.
    suite: bool = False
    chosen: list[str] = field(default_factory=list)  # the patches that all shards take together
    since: str = ""
    fingerprints: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(len(self.shard) == 2, "`shard` must be two numbers")

    @property
    def label(self) -> str:
        return build_label(self.target, self.components, self.options)

    def fails(self, patch: PatchEntry) -> bool:
        """Whether its verdict fails the gate."""
        must_run = self.prove and (self.strict or not self.tree)
        return patch.verdict in FAULTS or (must_run and patch.verdict == Proof.NOT_RUN)

    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "error"]

    @property
    def ok(self) -> bool:
        breaks_suite = any(test.fails for suite in self.suites for test in suite.tests)
        return not (self.errors() or breaks_suite or any(map(self.fails, self.patches)))

    @property
    def proved_nothing(self) -> bool:
        """Whether proofs were asked for, and none has shown anything: neither that a patch is needed, nor a fault."""
        return self.prove and not any(patch.verdict in (Proof.PROVEN, *FAULTS) for patch in self.patches)

    @property
    def summary(self) -> str:
        errors = len(self.errors())
        counts = {"error": errors, "warning": len(self.findings) - errors}
        found = ", ".join(f"{number} {level}{'s' if number > 1 else ''}" for level, number in counts.items() if number)
        verdicts = Counter(patch.verdict for patch in self.patches)
        parts = [f"{verdicts[verdict]} {verdict}" for verdict in Proof if verdicts[verdict]]
        if self.unaffected:
            parts.append(f"{len(self.unaffected)} unaffected")
        if self.suites:
            unproved = f"{len(self.patches)} checked"
        else:
            unproved = f"{len(self.patches)} checked, with no build"
        patches = unproved
        if self.prove:
            patches = ", ".join(parts) or "none"
        shard = ""
        if self.shard[1] > 1:
            shard = f" in shard {self.shard[0]} of {self.shard[1]}"
        sentences = [f"Patches{shard}: {patches}."]
        if self.hunks:
            hunks = Counter(hunk.verdict for patch in self.patches for hunk in patch.hunks)
            kinds = ", ".join(f"{hunks[kind]} {kind}" for kind in HunkVerdict if hunks[kind])
            sentences.append(f"Hunks: {kinds or 'none'}.")
        sentences += [f"Suite: {suite.summary}." for suite in self.suites]
        return " ".join([*sentences, f"Findings: {found or 'none'}."])
