"""The other places in a project that hold the pin: files of its own build, and submodules."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from patchq.config import Project
from patchq.config.pin import OtherPlace, Upstream
from patchq.enclosing import ask_git, gitlink_at
from patchq.errors import UsageError, WouldLoseWorkError
from patchq.git import GitError
from patchq.readings import read_input
from patchq.reporter import Reporter
from patchq.stack.writeback.project_file import Contents, Gitlink, with_data
from patchq.treepath import show
from patchq.upstream.remote import GitSource, is_on_a_branch, locate
from patchq.upstream.resolve import is_tag, reading

_COMMIT = re.compile(rb"[0-9a-fA-F]{7,40}")
_WHOLE_FILE = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*(\S+)\s*\Z")


@dataclass(frozen=True)
class Mismatch:
    path: str  # from the project's root
    line: int
    message: str


def find_mismatches(project: Project) -> list[Mismatch]:
    """Return each place that does not hold the pin, as its commit or as its `rev`."""
    upstream = project.config.upstream
    found = []
    if upstream.rev:
        pin = f"{upstream.rev} ({upstream.commit[:12]})"
    else:
        pin = upstream.commit[:12]
    for place in upstream.also_in:
        try:
            if place.submodule:
                held = _in_submodule(project, place.submodule)
            else:
                held = _in_file(project, place)
        except UsageError as error:
            found.append(Mismatch(place.path, 1, error.message))
            continue
        for line, value in held:
            if not _is_pin(value, upstream):
                found.append(Mismatch(place.path, line, f"{place.path} has {show(value)}, but the pin is {pin}"))
    return found


def without_branch(project: Project, new: Upstream) -> Upstream:
    """Return the pin without its `rev` if that is a branch and some place holds a name. The place gets the commit."""
    old = project.config.upstream
    if not (new.rev and new.git):
        return new
    values = [value for place in old.also_in if place.file for _, value in _in_file(project, place)]
    if all(_is_commit(value, old) for value in values) or is_tag(project.root, new):
        return new
    return replace(new, rev="")


def moved_files(project: Project, new: Upstream) -> Contents:
    """Return the change that gives the new pin to each file."""
    texts: dict[Path, bytes] = {}
    for place in new.also_in:
        if place.file:
            _refuse_other_values(project, place)
            path = project.path(place.file)
            texts[path] = with_pin(texts.get(path) or _read(project, place), place, project.config.upstream, new)
    return {path: file for place, data in texts.items() for path, file in with_data(place, data).items()}


def _refuse_other_values(project: Project, place: OtherPlace) -> None:
    """Raise if a pattern finds the pin and something else, such as the tag of a dependency that was added later."""
    held = _in_file(project, place)
    others = [(line, value) for line, value in held if not _is_pin(value, project.config.upstream)]
    if others and len(others) < len(held):
        line, value = others[0]
        raise UsageError(
            f"{place.file}:{line}: `{place.match}` finds the pin, and also {show(value)}, which may be something else",
            hint="Narrow `match` under [[upstream.also_in]], or put the present pin there.",
        )


def moved_submodules(project: Project, new: Upstream) -> list[Gitlink]:
    paths = [place.submodule for place in new.also_in if place.submodule]
    if paths and not new.commit:
        raise UsageError(f"the submodule {paths[0]} needs a commit, and the new pin names none", hint="Give a REV too.")
    links = [Gitlink(path, _in_submodule(project, path)[0][1].decode(), new.commit) for path in paths]
    for link in links:
        if link.before not in (link.after, project.config.upstream.commit):
            _refuse_own_commit(project, link)
    return [link for link in links if link.before != link.after]


def _refuse_own_commit(project: Project, link: Gitlink) -> None:
    """Raise if the project records a commit for a submodule that upstream lacks. The build would lose its changes."""
    source = GitSource(locate(project.root, project.config.upstream.git), link.after)
    with reading(source.name):
        if not (source.location and is_on_a_branch(source, link.before, Reporter())):
            raise WouldLoseWorkError(
                f"the submodule {link.path} is at commit {link.before[:12]}, which upstream does not have",
                hint="Make patches of its own commits, then check out the pin there and `git add` it.",
            )


def with_pin(data: bytes, place: OtherPlace, old: Upstream, new: Upstream) -> bytes:
    """Return a file's text with the new pin, in the form that each place has: a name, or a commit of some length."""
    for match in reversed(_matches(data, place)):
        value = match[bool(match.re.groups)]
        name = new.rev.encode(errors="surrogateescape")
        if _is_commit(value, old):
            text = new.commit.encode()[: len(value)]
        else:
            text = name or new.commit.encode()
        if not text:
            raise UsageError(f"{place.file} needs a commit or a name, and the new pin has none", hint="Give a REV too.")
        start, end = match.span(bool(match.re.groups))
        data = data[:start] + text + data[end:]
    if not all(_is_pin(match[bool(match.re.groups)], new) for match in _matches(data, place)):
        hint = "Widen `match` under [[upstream.also_in]], so that it takes all of the new name."
        raise UsageError(f"{place.file} would not be read back as the new pin, {new.rev or new.commit}", hint=hint)
    return data


def with_pin_as_in(data: bytes, place: OtherPlace, model: bytes) -> bytes:
    """Return a file's text with the pin as another version of that file spells it."""
    values = [match[bool(match.re.groups)] for match in _matches(model, place)]
    for index, match in reversed(list(enumerate(_matches(data, place)))):
        start, end = match.span(bool(match.re.groups))
        data = data[:start] + values[min(index, len(values) - 1)] + data[end:]
    return data


def _is_commit(value: bytes, upstream: Upstream) -> bool:
    """Whether a place's value is a commit's id, and not a name."""
    return bool(_COMMIT.fullmatch(value)) and value.decode() != upstream.rev


def _is_pin(value: bytes, upstream: Upstream) -> bool:
    is_commit = _COMMIT.fullmatch(value) and upstream.commit.startswith(value.decode().lower())
    return bool(is_commit) or value == upstream.rev.encode(errors="surrogateescape") != b""


def _read(project: Project, place: OtherPlace) -> bytes:
    path = project.path(place.file)
    if not path.is_file():
        raise UsageError(f"there is no file {place.file}", hint="Correct [[upstream.also_in]] in patchq.toml.")
    return read_input(path)


def _matches(data: bytes, place: OtherPlace) -> list[re.Match[bytes]]:
    pattern = _WHOLE_FILE
    if place.match:
        pattern = re.compile(place.match.encode(), re.MULTILINE)
    matches = [match for match in pattern.finditer(data) if match[bool(pattern.groups)]]
    if not matches:
        if place.match:
            problem = f"nothing in it matches `{place.match}`"
        else:
            problem = "it is not one word, so it needs `match`"
        raise UsageError(f"{place.file} holds no pin: {problem}", hint="Correct [[upstream.also_in]] in patchq.toml.")
    return matches


def _in_file(project: Project, place: OtherPlace) -> list[tuple[int, bytes]]:
    data = _read(project, place)
    spans = (match.span(bool(match.re.groups)) for match in _matches(data, place))
    return [(data.count(b"\n", 0, start) + 1, data[start:end]) for start, end in spans]


def _in_submodule(project: Project, path: str) -> list[tuple[int, bytes]]:
    """Return the commit that the project's index has, and that of the checkout if there is one."""
    recorded = gitlink_at(project.root, path)
    if not recorded:
        raise UsageError(f"{path} is not a submodule of this repository", hint="Correct [[upstream.also_in]].")
    commits = [recorded.encode()]
    if (project.root / path / ".git").exists():
        with suppress(GitError):
            commits.append(ask_git(project.root / path, "rev-parse", "HEAD").strip())
    return [(1, commit) for commit in dict.fromkeys(commits)]
