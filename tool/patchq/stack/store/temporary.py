"""A store for one command's use, which writes an object only when git is about to read it."""

import hashlib
import zlib
from pathlib import Path

from patchq.stack.store.objects import Store

_MOST_HELD = 256 << 20  # bytes. Further files are written at once


class TemporaryStore(Store):
    """Compressing and writing each version of each file would take longer than merging them."""

    def __init__(self, git_dir: Path) -> None:
        super().__init__(git_dir)
        self._held: dict[str, tuple[str, bytes]] = {}  # each object's kind and content
        self._size = 0
        self._written: set[str] = set()

    def has(self, object_id: str) -> bool:
        return object_id in self._held or super().has(object_id)

    def write_out(self, *object_ids: str) -> None:
        for object_id in object_ids:
            if object_id in self._held and object_id not in self._written:
                kind, data = self._held[object_id]
                path = self.git_dir / f"objects/{object_id[:2]}/{object_id[2:]}"
                path.parent.mkdir(exist_ok=True)
                if not path.exists():
                    path.write_bytes(zlib.compress(_header(kind, data) + data, 0))  # libgit2 has no such level
                self._written.add(object_id)
                if kind == "tree":
                    self.write_out(*(entry[1] for entry in self.folder(object_id).values()))

    def _read(self, object_id: str) -> bytes:
        if object_id in self._held:
            return self._held[object_id][1]
        return super()._read(object_id)

    def _write(self, kind: str, data: bytes) -> str:
        if kind == "blob" and self._size > _MOST_HELD:
            return super()._write(kind, data)
        digest = hashlib.sha1(_header(kind, data), usedforsecurity=False)
        digest.update(data)
        object_id = digest.hexdigest()
        self._held[object_id] = kind, data
        self._size += len(data)
        return object_id


def _header(kind: str, data: bytes) -> bytes:
    return b"%s %d\0" % (kind.encode(), len(data))
