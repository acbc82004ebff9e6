"""Find the files of a patch folder that hold a diff and are not in the series."""

import re
import zlib
from contextlib import suppress
from pathlib import Path

from patchq.series.folder import GZIP, SUFFIXES, PatchFile, is_mentioned, series_files, visible_files
from patchq.series.offset import Note

_DIFF = re.compile(rb"^(diff --git |\+\+\+ .*\n@@ -|\*{15}.*\n\*\*\* \d)", re.MULTILINE)
_LEFT_BY_TOOLS = ("~", ".orig", ".rej", ".bak")
_PACKED = (".xz", ".bz2", ".zst")
_SAMPLE = 1 << 20  # bytes of a file in which its first diff is looked for


def looks_like_a_patch(path: Path) -> bool:
    name = path.name.lower()
    if name.endswith(_LEFT_BY_TOOLS) or not path.is_file():
        return False
    if name.endswith(SUFFIXES) or (name.endswith(_PACKED) and Path(name).stem.endswith(SUFFIXES)):
        return True
    with path.open("rb") as file:
        data = file.read(_SAMPLE)
    with suppress(zlib.error):
        if data.startswith(GZIP):
            data = zlib.decompressobj(wbits=31).decompress(data, _SAMPLE)
    return bool(_DIFF.search(data))


def find_unlisted(folder: Path, files: list[PatchFile]) -> list[Note]:
    names = visible_files(folder)
    lists = series_files(folder, names)
    listed = {file.file for file in files}
    linked = [path for path in sorted(folder.glob("*")) if path.is_symlink() and path.is_dir()]
    names += [f"{path.name}/{name}" for path in linked if not path.name.startswith(".") for name in visible_files(path)]
    remedy = "List it in a `series` file, behind a `#` to keep it off, or remove it."
    return [
        Note(name, 1, "this file holds a patch, and is not applied: no `series` file lists it", remedy)
        for name in names
        if name not in listed and not is_mentioned(name, lists) and looks_like_a_patch(folder / name)
    ]
