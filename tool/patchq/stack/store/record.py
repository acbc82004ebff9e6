"""What the last apply made, and from what."""

from dataclasses import dataclass, field

from patchq.config.pin import Upstream
from patchq.series.folder import PatchFile
from patchq.series.offset import Note, Offset

# Raise it whenever the reader or the applier would give another result for the same bytes and the same pin.
APPLIER_VERSION = 2


@dataclass(frozen=True)
class AppliedPatch:
    file: str
    digest: str
    commit: str
    strip: int | None = None  # the -p level at which it applied
    is_strip_given: bool | None = None  # which the digest does not tell from a level of 1 that was found

    def is_of(self, file: PatchFile) -> bool:
        is_same_level = self.is_strip_given in (None, file.strip is not None)
        return (self.file, self.digest) == (file.file, file.digest) and is_same_level


@dataclass(frozen=True)
class Record:
    pin: str
    base_tree: str
    head: str
    tree: str
    patches: list[AppliedPatch]
    offsets: list[Offset]
    editing: str = ""  # the patch that `edit` stopped at
    notes: list[Note] = field(default_factory=list)
    applier: int = 1

    @property
    def levels(self) -> dict[str, int | None]:
        """Return the -p level of each patch."""
        return {patch.file: patch.strip for patch in self.patches}

    def is_of(self, upstream: Upstream, files: list[PatchFile]) -> bool:
        return len(files) == len(self.patches) and self.begins(upstream, files)

    def begins(self, upstream: Upstream, files: list[PatchFile]) -> bool:
        """Whether it was made from this pin and the first patches of this series, or all of them."""
        same = len(files) >= len(self.patches) and all(map(AppliedPatch.is_of, self.patches, files))
        return same and self.pin == pin_of(upstream)


def pin_of(upstream: Upstream) -> str:
    return f"{upstream.commit}:{upstream.tree}"
