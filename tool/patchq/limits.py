"""How large an input may be. Each limit is far above real use, and docs/reference/patches.md lists them."""

from dataclasses import dataclass

_MIB = 1 << 20


@dataclass(frozen=True)
class Limit:
    most: int
    unit: str = "bytes"

    def __str__(self) -> str:
        in_mib = self.unit == "bytes" and self.most >= _MIB
        if in_mib:
            return f"{self.most // _MIB:,} MiB"
        return f"{self.most:,} {self.unit}"


PATCH_COUNT = Limit(10_000, "patches")
PATCH_SIZE = Limit(128 * _MIB)
SERIES_SIZE = Limit(512 * _MIB)
# Of a patch, and of a file that it changes as text. A line costs some 100 bytes of memory however short it is.
LINES = Limit(2_000_000, "lines")
PATH_LENGTH = Limit(1024)
STRIP = Limit(9, "folders")  # that -p takes off a name
BINARY_FILE_SIZE = Limit(256 * _MIB)
SERIES_GROWTH = Limit(512 * _MIB)

ARCHIVE_SIZE = Limit(2048 * _MIB)  # packed or unpacked
ARCHIVE_MEMBERS = Limit(500_000, "members")
# Source code packs to a fifth or a tenth. A small archive may exceed this ratio up to the allowance.
ARCHIVE_EXPANSION = Limit(100, "times")
ARCHIVE_ALLOWANCE = Limit(256 * _MIB)
