"""A text file's merge as a list of parts: text that has merged, and the places where the two sides clash."""

import itertools
import os
from dataclasses import dataclass

from patchq.stack.store.line_merge import LONG_MARKER, merge_bytes
from patchq.stack.store.objects import Store

_MARKERS = [sign * LONG_MARKER for sign in (b"<", b"|", b"=", b">")]


@dataclass(frozen=True)
class Clash:
    base: bytes
    ours: bytes
    theirs: bytes

    def with_markers(self, our_label: str, their_label: str) -> bytes:
        sides = (side if side.endswith(b"\n") or not side else side + b"\n" for side in (self.ours, self.theirs))
        middle = b"=======\n".join(sides)
        return b"<<<<<<< %s\n%s>>>>>>> %s\n" % (os.fsencode(our_label), middle, os.fsencode(their_label))


Parts = list[bytes | Clash]


def merge_in_parts(store: Store, base: tuple[int, str], ours: tuple[int, str], theirs: tuple[int, str]) -> Parts:
    """Merge three text files. Text, which may be empty, lies above and below each clash."""
    text, has_conflicts = merge_bytes(store.data(base[1]), store.data(ours[1]), store.data(theirs[1]), shows_base=True)
    pieces = []
    done = 0
    if has_conflicts:
        for marker in itertools.cycle(_MARKERS):
            start = text.find(marker, done)
            if start < 0:
                break
            pieces.append(text[done:start])
            done = text.index(b"\n", start) + 1
    pieces.append(text[done:])
    if len(pieces) > 1 and not pieces[-1]:  # a marker needs a line end above it, which the file may not have
        for index, entry in zip((-4, -3, -2), (ours, base, theirs), strict=True):
            data = store.data(entry[1])
            if not data.endswith(b"\n"):
                bare = pieces[index].removesuffix(b"\n")
                if data.endswith(b"\r"):
                    pieces[index] = bare
                else:
                    pieces[index] = bare.removesuffix(b"\r")
    parts: Parts = []
    above = pieces[0]
    for index in range(1, len(pieces), 4):
        our_side, old, their_side, below = pieces[index : index + 4]
        if our_side == their_side:  # the same text, by other changes
            above += our_side + below
        else:
            parts += [above, Clash(old, our_side, their_side)]
            above = below
    return [*parts, above]


def our_way(parts: Parts) -> bytes:
    return b"".join(part.ours if isinstance(part, Clash) else part for part in parts)


def their_way(parts: Parts) -> bytes:
    return b"".join(part.theirs if isinstance(part, Clash) else part for part in parts)
