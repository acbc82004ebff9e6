"""What the last apply made, and from what."""

import hashlib
from dataclasses import dataclass, field

from patchq.config import Project
from patchq.overlays import OverlayFile, read_overlays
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

    def is_of(self, project: Project, files: list[PatchFile]) -> bool:
        return len(files) == len(self.patches) and self.begins(project, files)

    def begins(self, project: Project, files: list[PatchFile]) -> bool:
        """Whether it was made from this pin and the first patches of this series, or all of them."""
        same = len(files) >= len(self.patches) and all(map(AppliedPatch.is_of, self.patches, files))
        return same and self.pin == pin_of(project)

    def what_has_changed(self, project: Project) -> str:
        """Say which of its inputs differs, once it is known that one does."""
        pin = pin_of(project)
        if pin == self.pin:
            return "the patch files have changed"
        if pin.split(":")[:2] != self.pin.split(":")[:2]:
            return "the pin has changed"
        return "an overlay, or `without_submodules`, has changed"


def pin_of(project: Project, overlays: dict[bytes, OverlayFile] | None = None) -> str:
    """Return a text that changes with the tree below the series. `overlays` stand in for the project's files."""
    upstream = project.config.upstream
    pin = f"{upstream.commit}:{upstream.tree}"
    if overlays is None:
        overlays = read_overlays(project)
    if not (overlays or upstream.without_submodules):
        return pin
    digest = hashlib.sha256(repr(sorted(upstream.without_submodules)).encode())
    for path, file in sorted(overlays.items()):
        digest.update(b"%s\0%o %d\0%s" % (path, file.mode, len(file.data), file.data))
    return f"{pin}:{digest.hexdigest()}"
