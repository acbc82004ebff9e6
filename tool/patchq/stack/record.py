"""What the last apply made, and from what. It only saves time: the refs are the truth, and it can be made again."""

from dataclasses import asdict, dataclass
from pathlib import Path

from patchq.config.pin import Upstream
from patchq.errors import UsageError
from patchq.files import read_json, write_json
from patchq.series.folder import PatchFile
from patchq.series.text import Offset

FORMAT = 1


@dataclass(frozen=True)
class AppliedPatch:
    file: str
    digest: str
    commit: str


@dataclass(frozen=True)
class Record:
    pin: str
    base_tree: str
    head: str
    tree: str
    patches: list[AppliedPatch]
    offsets: list[Offset]

    def is_of(self, upstream: Upstream, files: list[PatchFile]) -> bool:
        same_patches = [(p.file, p.digest) for p in self.patches] == [(f.file, f.digest) for f in files]
        return same_patches and self.pin == pin_of(upstream)


def pin_of(upstream: Upstream) -> str:
    return f"{upstream.commit}:{upstream.tree}"


def read_record(path: Path) -> Record | None:
    data = read_json(path)
    version = data.pop("format", None)
    if isinstance(version, int) and version > FORMAT:
        raise UsageError(f"{path} has format {version}, from a newer patchq", hint="Upgrade patchq.")
    try:
        data["patches"] = [AppliedPatch(**patch) for patch in data["patches"]]
        data["offsets"] = [Offset(**offset) for offset in data["offsets"]]
        return Record(**data)
    except (KeyError, TypeError):
        return None


def write_record(path: Path, record: Record) -> None:
    write_json(path, {"format": FORMAT, **asdict(record)})
