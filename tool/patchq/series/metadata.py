"""What a patch says of itself in its message, or what patchq.toml says for it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from patchq.config import Config
from patchq.config.gate import PatchSettings
from patchq.errors import UsageError, suggest
from patchq.series.folder import PatchFile, select
from patchq.series.model import Patch

_TRAILER = re.compile(r"^([\w-]+): *(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
_OWN_TRAILER = re.compile(
    r"^(test|test-needs|depends-on|upstream-status|kind|untested-hunk|changes-test):.*(\n[ \t]+.*)*\n?",
    re.IGNORECASE | re.MULTILINE,
)
_DEPENDS_ON = re.compile(r"^(depends-on:)(.*(?:\n[ \t]+\S.*)*)\n", re.IGNORECASE | re.MULTILINE)
_WAIVER = re.compile(r"none(?:\s*\((.*)\))?", re.IGNORECASE)
# A line of prose may begin with a word and a colon too, so only these are left out of an explanation.
_NOT_PROSE = re.compile(
    r"^(\w+(-\w+)+|test|kind|author|origin|forwarded|bug|fixes|link|cc):.*(\n[ \t]+.*)*\n?", re.I | re.MULTILINE
)
_SELECTS_BY_NAME = re.compile(r"(?:\s-R|\s-k|\s-run|regex|filter|pattern|run_test)(?:=|\s+)\S*\{tests\}")
_SCRIPT = re.compile(r"\.(py|sh|bash|bats|[cm]?js|ts|rb|pl|t|php|lua|tcl|cmake|c|cc|cpp|go|rs|java)$|^\.\.?/")

OF_SUITE = "suite:"  # begins a `Test:` value that `test.suite_test` runs


@dataclass(frozen=True)
class Metadata:
    file: str
    subject: str
    explanation: str
    tests: tuple[str, ...]
    waiver: str  # the reason in `Test: none (reason)`
    upstream_status: str
    kind: str
    needs: tuple[str, ...]  # the components that its tests need, and the targets that they are for
    depends: tuple[str, ...]  # references to earlier patches that it cannot do without
    mutants: tuple[str, ...]  # patterns of files, from the project's root
    untested_hunks: tuple[str, ...]  # as `read_excuse` takes them
    changes_tests: tuple[str, ...]  # as `read_changed_test` takes them


def read_metadata(files: list[PatchFile], settings: dict[str, PatchSettings]) -> list[Metadata]:
    overrides = settings_by_file(files, settings)
    return [describe(file.parse(), overrides[file.file]) for file in files]


def settings_by_file(files: list[PatchFile], settings: dict[str, PatchSettings]) -> dict[str, PatchSettings]:
    """Return each patch's table in patchq.toml, or an empty one."""
    references: dict[str, str] = {}
    for reference in settings:
        try:
            file = select(files, reference).file
        except UsageError as error:
            message = f"patchq.toml: [patches.{reference}]: {error.message}"
            raise UsageError(message, detail=error.detail, hint=error.hint) from None
        other = references.setdefault(file, reference)
        if other != reference:
            message = f"patchq.toml: [patches.{other}] and [patches.{reference}] are both for {file}"
            raise UsageError(message, hint="Join them into one table.")
    tables = {file.file: PatchSettings() for file in files}
    return tables | {file: settings[reference] for file, reference in references.items()}


def describe(patch: Patch, settings: PatchSettings) -> Metadata:
    trailers = [trailer for commit in patch.commits for trailer in _trailers(commit.message)]
    last = dict(trailers)
    if settings.tests is None:
        values = [value for key, value in trailers if key == "test"]
    elif isinstance(settings.tests, str):
        values = [settings.tests]
    else:
        values = settings.tests
    tests = dict.fromkeys(filter(None, values))
    waivers = [match[1] or "" for match in map(_WAIVER.fullmatch, tests) if match]
    subjects, _, bodies = zip(*(commit.message.partition("\n") for commit in patch.commits), strict=True)

    def names(trailer: str, configured: list[str] | None) -> tuple[str, ...]:
        if configured is not None:
            return tuple(dict.fromkeys(configured))
        found = [name for key, value in trailers if key == trailer for name in value.replace(",", " ").split()]
        return tuple(dict.fromkeys(found))

    return Metadata(
        file=patch.file,
        subject=subjects[0],
        explanation="\n\n".join(filter(None, (_NOT_PROSE.sub("", body).strip() for body in bodies))),
        tests=tuple(test for test in tests if not _WAIVER.fullmatch(test)),
        waiver=next(iter(waivers), "").strip(),
        upstream_status=settings.status or last.get("upstream-status", ""),
        kind=settings.kind or last.get("kind", "fix").lower(),
        needs=names("test-needs", settings.needs),
        depends=names("depends-on", settings.depends),
        mutants=tuple(settings.mutants),
        untested_hunks=(*(value for key, value in trailers if key == "untested-hunk"), *settings.untested_hunks),
        changes_tests=(*(value for key, value in trailers if key == "changes-test"), *settings.changes_tests),
    )


def with_trailer(message: str, key: str, value: str) -> str:
    """Return the message with this trailer at its end, in a paragraph of trailers."""
    *above, last = message.rstrip().split("\n\n")
    is_trailers = bool(above) and all(_TRAILER.match(line) or line[:1] in " \t" for line in last.split("\n"))
    gap = "\n" if is_trailers else "\n\n"
    return f"{message.rstrip()}{gap}{key}: {value}\n"


def with_dependencies(patch: bytes, rename: Callable[[str], str | None]) -> bytes:
    """Return a patch file with each name in its `Depends-On:` trailers replaced, or removed where that gives None."""

    def rewritten(trailer: re.Match[str]) -> str:
        old = trailer[2].replace(",", " ").split()
        new = list(filter(None, map(rename, old)))
        if new == old:
            return trailer[0]
        if trailer[0].endswith("\r\n"):
            ending = "\r\n"
        else:
            ending = "\n"
        if not new:
            return ""
        return f"{trailer[1]} {', '.join(new)}{ending}"

    return _DEPENDS_ON.sub(rewritten, patch.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def has_own_trailers(message: str) -> bool:
    """Whether patchq would read anything in this message as one of its trailers."""
    return any(_OWN_TRAILER.match(f"{key}:") for key, _ in _trailers(message))


def without_own_trailers(message: str) -> str:
    """Return the message without the trailers that are for patchq. Others, such as Signed-off-by, stay."""
    paragraphs = message.split("\n\n")
    for index in reversed(range(1, len(paragraphs))):
        if not _TRAILER.search(paragraphs[index]):
            break
        paragraphs[index] = _OWN_TRAILER.sub("", paragraphs[index])
    return "\n\n".join(paragraphs)


def named_path(test: str, command: str) -> str:
    """Return the file or folder that a `Test:` value may name. "" if the value or the command rules that out."""
    path = test.partition("::")[0]
    has_shape = re.search(r"/|\.[A-Za-z]\w{0,4}$", path)
    if has_shape and not test.startswith(OF_SUITE) and not _SELECTS_BY_NAME.search(command):
        return path
    return ""


def is_surely_a_file(path: str) -> bool:
    """Whether a path that does not exist was meant as one, unlike `Math.Sqrt` or `Sizes/Parser.Rejects/0`."""
    return bool(_SCRIPT.search(path))


def _trailers(message: str) -> list[tuple[str, str]]:
    """Return the trailers of the closing paragraphs. `git commit -s` may have added a paragraph of its own."""
    found: list[tuple[str, str]] = []
    for paragraph in reversed(message.split("\n\n")):
        trailers = _TRAILER.findall(paragraph)
        if not trailers:
            break
        found[:0] = [(key.lower(), " ".join(map(str.strip, value.split("\n")))) for key, value in trailers]
    return found


def check_needs(patch: Metadata, config: Config) -> None:
    """Refuse a `Test-Needs:` name that is not either one target or one component."""
    for name in patch.needs:
        if name not in config.components and name not in config.targets:
            raise UsageError(
                f"{patch.file} needs `{name}`, but patchq.toml has no [components.{name}] and no [targets.{name}]",
                hint=suggest(name, [*config.components, *config.targets]),
            )
        if name in config.components and name in config.targets:
            raise UsageError(
                f"{patch.file} needs `{name}`, which is both a component and a target",
                hint="Rename one of the two in patchq.toml.",
            )


def needs_the_suite(patch: Metadata, config: Config) -> bool:
    """Whether the patch's tests are upstream's own, and so need `test.suite_components`.

    Where `test.command` runs them, only the `needs` that `discover` has recorded say so.
    """
    if config.test.suite_test and any(test.startswith(OF_SUITE) for test in patch.tests):
        return True
    return bool(patch.tests and config.test.suite_components) and {*config.test.suite_components} <= {*patch.needs}
