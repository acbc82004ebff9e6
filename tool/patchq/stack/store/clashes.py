"""A text file's merge as a list of parts: text that has merged, and the places where the two sides clash."""

import re
from dataclasses import dataclass

from patchq.stack.store.objects import LONG_MARKER, Store

_MARKER = re.compile(rb"^[<|=>]{%d}(?: .*|\r)?\n" % LONG_MARKER, re.MULTILINE)


@dataclass(frozen=True)
class Clash:
    base: bytes
    ours: bytes
    theirs: bytes

    def with_markers(self, our_label: str, their_label: str) -> bytes:
        sides = (side if side.endswith(b"\n") or not side else side + b"\n" for side in (self.ours, self.theirs))
        return f"<<<<<<< {our_label}\n".encode() + b"=======\n".join(sides) + f">>>>>>> {their_label}\n".encode()


Parts = list[bytes | Clash]


def merge_in_parts(store: Store, base: tuple[int, str], ours: tuple[int, str], theirs: tuple[int, str]) -> Parts:
    """Merge three text files. Text, which may be empty, lies above and below each clash."""
    pieces = _MARKER.split(store.merge_lines(base, ours, theirs, ("ours", "theirs"), True)[0])
    if len(pieces) > 1 and not pieces[-1]:  # a marker needs a line end above it, which the file may not have
        for index, entry in zip((-4, -3, -2), (ours, base, theirs), strict=True):
            if not (data := store.data(entry[1])).endswith(b"\n"):
                bare = pieces[index].removesuffix(b"\n")
                pieces[index] = bare if data.endswith(b"\r") else bare.removesuffix(b"\r")
    parts: Parts = [pieces[0]]
    for index in range(1, len(pieces), 4):
        parts += [Clash(pieces[index + 1], pieces[index], pieces[index + 2]), pieces[index + 3]]
    return parts


def our_way(parts: Parts) -> bytes:
    return b"".join(part.ours if isinstance(part, Clash) else part for part in parts)


def their_way(parts: Parts) -> bytes:
    return b"".join(part.theirs if isinstance(part, Clash) else part for part in parts)
