"""What a patch says of itself in its trailers, or what patchq.toml says for it."""

import re
from dataclasses import dataclass

from patchq.config.gate import PatchSettings
from patchq.errors import UsageError
from patchq.series.folder import PatchFile, select
from patchq.series.model import Patch

_TRAILER = re.compile(r"^([\w-]+): *(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
_WAIVER = re.compile(r"none(?:\s*\((.*)\))?", re.IGNORECASE)


@dataclass(frozen=True)
class Metadata:
    file: str
    tests: tuple[str, ...]
    waiver: str  # the reason in `Test: none (reason)`
    upstream_status: str
    kind: str
    needs: tuple[str, ...]  # the components that its tests need, and the targets that they are for


def read_metadata(files: list[PatchFile], settings: dict[str, PatchSettings]) -> list[Metadata]:
    overrides = {}
    for reference, values in settings.items():
        try:
            overrides[select(files, reference).file] = values
        except UsageError as error:
            message = f"patchq.toml: [patches.{reference}]: {error.message}"
            raise UsageError(message, detail=error.detail, hint=error.hint) from None
    return [_describe(f.parse(), overrides.get(f.file, PatchSettings())) for f in files]


def _describe(patch: Patch, settings: PatchSettings) -> Metadata:
    trailers = [trailer for commit in patch.commits for trailer in _trailers(commit.message)]
    last = dict(trailers)
    values = [value for key, value in trailers if key == "test"] if settings.tests is None else settings.tests
    tests = dict.fromkeys(filter(None, [values] if isinstance(values, str) else values))
    needs = [name for key, value in trailers if key == "test-needs" for name in value.replace(",", " ").split()]
    return Metadata(
        file=patch.file,
        tests=tuple(test for test in tests if not _WAIVER.fullmatch(test)),
        waiver=next((match[1] or "" for test in tests if (match := _WAIVER.fullmatch(test))), ""),
        upstream_status=settings.status or last.get("upstream-status", ""),
        kind=last.get("kind", "fix").lower(),
        needs=tuple(needs if settings.needs is None else settings.needs),
    )


def _trailers(message: str) -> list[tuple[str, str]]:
    """From the closing paragraphs that have any: `git commit -s` or a review tool may have added one of its own."""
    found: list[tuple[str, str]] = []
    for paragraph in reversed(message.split("\n\n")):
        if not (trailers := _TRAILER.findall(paragraph)):
            break
        found[:0] = [(key.lower(), " ".join(map(str.strip, value.split("\n")))) for key, value in trailers]
    return found
