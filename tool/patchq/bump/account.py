"""What a bump has done, as plain values for JSON and for the pull request."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from patchq.build.options import Options
from patchq.bump.candidates import Candidates
from patchq.bump.checker import Held
from patchq.bump.model import Attempt, Blocker
from patchq.files import digest_of, write_whole
from patchq.gate.proofs import FAULTS
from patchq.gate.report.entries import describe_suite
from patchq.gate.report.formats import MARKDOWN_FILTERS
from patchq.lab.outcome import Cause, with_evidence
from patchq.overlays import read_overlays
from patchq.stack.operations.series_report import carried
from patchq.stack.replay.model import UpstreamCommit
from patchq.stack.store.diffs import stat_and_diff
from patchq.templating import render
from patchq.treepath import show
from patchq.upstream.history import UpstreamHistory

_MAX_BODY = 60_000  # GitHub refuses a pull request's text of more than 65,536 characters


@dataclass(frozen=True)
class AttemptEntry:
    patch: str
    by: str
    files: list[str]
    commits: list[UpstreamCommit]  # that changed the lines in conflict
    objection: str  # "" if it is taken
    before: str  # the patch's diff
    diff: str  # and what the resolution makes of it
    saved: str = ""  # a folder, where it is refused


@dataclass(frozen=True)
class BlockerEntry:
    commit: str | None
    subject: str | None
    kind: str
    summary: str
    patch: str | None
    test: str | None
    error: str | None
    files: list[str]
    log: str | None
    candidates: list[str]  # the commits that may bring it. There are several if those before `commit` fail otherwise
    doubt: str | None
    attempts: list[AttemptEntry]


@dataclass(frozen=True)
class PatchFate:
    file: str
    outcome: str  # as for `rebase`
    verdict: str = ""  # of its proof, where one was tried
    reason: str = ""
    fixed_upstream: bool = False


@dataclass(frozen=True)
class Touch:
    """One of upstream's commits that changes patched files, or those that an overlay replaces."""

    commit: str
    subject: str
    files: list[str]


@dataclass(frozen=True)
class Account:
    ok: bool  # all holds at `target`
    dry_run: bool
    moved: bool  # the pin has, or would
    old: str
    new: str
    rev: str
    target: str
    commits: int  # from `old` to `new`
    remaining: int  # from `new` to `target`
    blocker: BlockerEntry | None
    other_blockers: list[BlockerEntry]  # met on the way back from the first
    patches: list[PatchFate] = field(default_factory=list)
    resolutions: list[AttemptEntry] = field(default_factory=list)
    touching: list[Touch] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    gate_errors: list[str] = field(default_factory=list)  # that `check --prove` will report at the new pin


def give_account(
    candidates: Candidates,
    history: UpstreamHistory,
    held: Held | None,
    blockers: list[Blocker],
    options: Options,
    *,
    dry_run: bool,
) -> Account:
    line = candidates.line
    position = held.candidate.position if held else 0
    entries = [describe_blocker(candidates, blocker) for blocker in blockers]
    for index, entry in enumerate(entries):
        if held and entry.patch and entry.patch not in held.candidate.names:
            note = "That patch is dropped at the new pin, so the next bump will not stop for this"
            entries[index] = replace(entry, summary=f"{entry.summary}. {note}")
    account = Account(
        ok=not blockers,
        dry_run=dry_run,
        moved=position > 0,
        old=line.commits[0],
        new=line.commits[position],
        rev=line.pin_at(position).rev,
        target=line.commits[-1],
        commits=position,
        remaining=line.end - position,
        blocker=next(iter(entries), None),
        other_blockers=entries[1:],
    )
    if not held:
        return account
    checked, not_checked = _coverage(held, options)
    errors = [f"{each.file}: {each.message}" for each in held.candidate.linted.findings if each.level == "error"]
    for file, proof in held.proofs.items():
        if proof.verdict in FAULTS:
            errors.append(f"{file} is {proof.verdict}: {proof.reason}")
    return replace(
        account,
        patches=_fates(candidates, held),
        resolutions=[_describe_attempt(candidates, attempt) for attempt in held.candidate.attempts],
        touching=_touching(candidates, history, held),
        checked=checked,
        not_checked=not_checked,
        gate_errors=errors,
    )


def describe_blocker(candidates: Candidates, blocker: Blocker) -> BlockerEntry:
    fault = blocker.fault
    blamed = None
    if blocker.bad:
        blamed = candidates.line.describe(blocker.bad)
    return BlockerEntry(
        commit=blamed.commit if blamed else None,
        subject=blamed.subject if blamed else None,
        kind=fault.kind,
        summary=fault.summary,
        patch=fault.patch or None,
        test=fault.test or None,
        error=fault.error or None,
        files=fault.files,
        log=str(fault.log) if fault.log else None,
        candidates=candidates.line.commits[blocker.good + 1 : blocker.bad + 1],
        doubt=blocker.doubt or None,
        attempts=[_describe_attempt(candidates, attempt) for attempt in fault.attempts],
    )


def _describe_attempt(candidates: Candidates, attempt: Attempt) -> AttemptEntry:
    store = candidates.store
    pick = attempt.pick
    old = store.read_commit(pick.old)
    before = stat_and_diff(store, store.tree_of(old.parent), old.tree)[1]
    diff = stat_and_diff(store, attempt.below, attempt.tree)[1]
    saved = ""
    if attempt.objection:
        saved = str(_save(candidates.project.scratch(), attempt, diff))
    return AttemptEntry(
        pick.file, attempt.means, pick.conflicts, pick.commits, attempt.objection, show(before), show(diff), saved
    )


def _save(scratch: Path, attempt: Attempt, diff: bytes) -> Path:
    """Keep a refused attempt for a person, in a folder that is named after what it holds."""
    name = f"{Path(attempt.pick.file).stem[:100]}-{attempt.means}-{digest_of(diff.hex(), attempt.objection)[:8]}"
    folder = scratch / "attempts" / name
    write_whole(folder / "attempt.diff", diff)
    write_whole(folder / "objection.txt", f"{attempt.objection}\n".encode(errors="replace"))
    if attempt.log:
        write_whole(folder / "resolver.log", attempt.log.read_bytes())
    return folder


def _fates(candidates: Candidates, held: Held) -> list[PatchFate]:
    fates = []
    for patch in carried(candidates.store, held.candidate.replay):
        fate = PatchFate(patch.file, patch.outcome)
        proof = held.proofs.get(held.candidate.names.get(patch.file, ""))
        if proof:
            fate = replace(fate, verdict=proof.verdict, reason=proof.reason, fixed_upstream=proof.fixed_upstream)
        fates.append(fate)
    return fates


def _touching(candidates: Candidates, history: UpstreamHistory, held: Held) -> list[Touch]:
    store = candidates.store
    line = candidates.line
    commits = [commit for pick in held.candidate.replay.picks for commit in (pick.old, pick.new) if commit]
    paths = {path for commit in commits for path in store.changes(store.read_commit(commit))}
    paths.update(read_overlays(candidates.project))
    positions = {commit: position for position, commit in enumerate(line.commits)}
    files: dict[str, list[str]] = {}
    if paths:
        for step in history.steps(line.commits[1 : held.candidate.position + 1], paths):
            files.setdefault(step.commit, []).append(show(step.path))
    return [Touch(commit, line.describe(positions[commit]).subject, own) for commit, own in files.items()]


def _coverage(held: Held, options: Options) -> tuple[list[str], list[str]]:
    """Say what was checked at the commit, and what was not."""
    config = held.candidate.project.config
    checked = ["the series merges"]
    not_checked = []
    if config.build.project or config.build.command:
        checked.append(" with ".join([f"it builds for {options.target}", *sorted(set(options.components))]))
        not_checked += [f"the target {name}" for name in config.targets if name != options.target]
        not_checked += [f"the component {name}" for name in config.components if name not in options.components]
    else:
        not_checked.append("the build, as patchq.toml has none")
    if not config.test.command:
        not_checked.append("the patches' tests, as patchq.toml has no `test.command`")
    for file, outcome in held.tests.items():
        if outcome.cause is Cause.PASSED:
            checked.append(f"the tests of {file} pass: {with_evidence(outcome.reason, outcome.evidence)}")
        else:
            not_checked.append(f"the tests of {file}: {outcome.reason}")
    if held.suite:
        checked.append(f"upstream's suite: {describe_suite(options.target, held.suite).summary}")
        not_checked += [f"upstream's test {test.name}: {test.verdict}" for test in held.suite.tests]
    else:
        not_checked.append("upstream's suite, as patchq.toml has no `test.suite`")
    return checked, not_checked


def pull_request(account: Account) -> str:
    """Return the text of the pull request. Its first line is a heading, which serves as the title."""
    text = render("patchq.bump", "pull_request.md", MARKDOWN_FILTERS, account=account, diffs=True)
    if len(text) > _MAX_BODY:
        text = render("patchq.bump", "pull_request.md", MARKDOWN_FILTERS, account=account, diffs=False)
    if len(text) > _MAX_BODY:
        text = text[:_MAX_BODY].rpartition("\n")[0] + "\n\nThis text is cut short to fit. `--json` has all of it.\n"
    return text
