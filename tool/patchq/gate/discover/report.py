"""What `discover` has found, as plain values that can be saved, merged and shown."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from patchq.config.values import require
from patchq.errors import UsageError
from patchq.gate.report.formats import plain_values
from patchq.gate.report.merge import require_alike, require_every_shard
from patchq.gate.report.model import RunEntry
from patchq.json_state import FORMAT
from patchq.templating import render


class Row(StrEnum):
    """What the suite shows of a patch. The strongest evidence comes first."""

    FOUND = "found"
    NEEDED = "needed to build"
    TESTS_ONLY = "tests only"
    REACHED = "reached"
    NOT_REACHED = "not reached"
    NOT_COMPILED = "not compiled"
    CANNOT_TELL = "cannot tell"


@dataclass(frozen=True)
class ChangedLine:
    """A changed line of which it is known whether the suite runs it."""

    path: str
    line: int  # with the whole series. For a line that is removed, the one above its place
    reached: bool
    diff_line: int  # in the patch's `diff`, from 1


@dataclass(frozen=True)
class Discovered:
    file: str
    position: int  # in the series, from 1
    subject: str
    verdict: Row
    reason: str
    cause: str
    tests: list[str] = field(default_factory=list)  # that fail without it
    nearest: list[str] = field(default_factory=list)  # the tests that run most of its lines
    left_out: list[str] = field(default_factory=list)  # the later patches that depend on it
    built_alone: bool = False
    lines: list[ChangedLine] = field(default_factory=list)
    written: list[str] = field(default_factory=list)  # the `Test:` values that --write has recorded
    not_written: str = ""  # or why it has recorded none
    runs: list[RunEntry] = field(default_factory=list)
    diff: str = ""

    @property
    def marks(self) -> dict[int, Row]:
        """For each line of its diff that has a mark, whether it is reached."""
        return {line.diff_line: Row.REACHED if line.reached else Row.NOT_REACHED for line in self.lines}


@dataclass(frozen=True)
class Discovery:
    target: str  # with its components and options
    upstream: str
    tree: str
    shard: list[int]
    passed: int  # how many of the suite's cases pass with the whole series
    failing: list[str]  # and those that do not, which can show nothing
    patches: list[Discovered]
    chosen: list[str]  # the patches that all shards take together
    fingerprints: dict[str, str] = field(default_factory=dict)
    proof_options: list[str] = field(default_factory=list)  # with which `check --prove` makes the same build

    def __post_init__(self) -> None:
        require(len(self.shard) == 2, "`shard` must be two numbers")

    @property
    def counts(self) -> dict[Row, int]:
        found = Counter(patch.verdict for patch in self.patches)
        return {row: found[row] for row in Row if found[row]}

    @property
    def summary(self) -> str:
        rows = ", ".join(f"{number} {row}" for row, number in self.counts.items())
        shard = f" in shard {self.shard[0]} of {self.shard[1]}" if self.shard[1] > 1 else ""
        return f"Patches{shard}: {rows or 'none'}."


def some_of(names: list[str], most: int = 3) -> str:
    others = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + others


def as_json(discovery: Discovery, *, texts: bool) -> dict[str, Any]:
    """Return it as plain values: with its diffs and logs if `texts` is set."""
    return {"format": FORMAT, "ok": True, "command": "discover", **plain_values(discovery, texts=texts)}


def saved(discovery: Discovery) -> str:
    return json.dumps(as_json(discovery, texts=True), indent=2) + "\n"


def is_discovery(file: Path) -> bool:
    """Whether a saved report is of `discover`."""
    return bool(re.search(rb'"command":\s*"discover"', file.read_bytes()))


def html(discovery: Discovery) -> str:
    return render("patchq.gate.report", "discovery.html", discovery=discovery)


def merge_discoveries(shards: dict[Path, Discovery]) -> Discovery:
    """Join the shards of one run."""
    first = next(iter(shards.values()))
    hint = "Give every shard the same commit and options."
    shared: dict[Path, dict[str, object]] = {
        file: {"`target`": own.target, "`tree`": own.tree, "`chosen`": own.chosen, **own.fingerprints}
        for file, own in shards.items()
    }
    require_alike(shared, hint)
    require_every_shard(first.target, [own.shard for own in shards.values()])
    patches = sorted((patch for own in shards.values() for patch in own.patches), key=lambda patch: patch.position)
    if [patch.file for patch in patches] != first.chosen:
        raise UsageError("these shards do not take each patch once", hint=hint)
    failing = sorted({name for own in shards.values() for name in own.failing})
    return replace(
        first, shard=[1, 1], patches=patches, passed=max(own.passed for own in shards.values()), failing=failing
    )
