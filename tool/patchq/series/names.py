"""File names that put patches in a given order, with as few renames as possible."""

import re
import unicodedata
from collections import Counter
from pathlib import PurePosixPath

from patchq.series.folder import PatchFile

_MAX_SLUG = 52


def slug(message: str) -> str:
    """Make a file name of a subject. It never begins with a digit, which would be read as its number."""
    subject = unicodedata.normalize("NFKD", message.partition("\n")[0]).encode("ascii", errors="ignore").decode()
    name = "-".join(re.findall(r"\w+", subject.lower()))[:_MAX_SLUG].rstrip("-")
    if name[:1].isalpha():
        return name
    return f"patch-{name}".rstrip("-")


def with_number(file: str, number: int, width: int) -> str:
    path = PurePosixPath(file)
    rest = path.name.lstrip("0123456789")
    if rest == path.name:  # it had no number
        rest = f"-{rest}"
    return str(path.with_name(f"{number:0{width}}{rest}"))


def usual_width(files: list[str]) -> int:
    widths = Counter(len(match[0]) for file in files if (match := re.match("[0-9]+", PurePosixPath(file).name)))
    return max(widths, key=lambda width: (widths[width], -width), default=4)


def in_order(files: list[str], width: int, to_number: set[int]) -> list[str]:
    """Return the names with a new number for those at `to_number`, and for any that would sort out of place."""
    kept = _most_that_can_stay([PatchFile(file, b"") for file in files], to_number)
    first = min(kept, default=0)
    room = None
    if kept:
        room = PatchFile(files[first], b"").number
    number = 0
    if room is not None and room <= first:
        number = -1
    names = []
    for index, file in enumerate(files):
        if index in kept:
            number = PatchFile(file, b"").number or 0
            names.append(file)
        else:
            number += 1
            names.append(with_number(file, number, width))
    return names


def _most_that_can_stay(patches: list[PatchFile], to_number: set[int]) -> set[int]:
    """Return the longest chain of names that are in order, and leave a number free for each patch between them."""
    keys = [patch.sort_key for patch in patches]
    numbers = [patch.number for patch in patches]
    # Only a patch that is put in front may get the number 0, and not the one that was first already.
    lowest = int(not keys or keys[0] == min(keys))
    length = [0] * len(keys)
    previous = [-1] * len(keys)
    for j, high in enumerate(numbers):
        if j in to_number:
            continue
        length[j] = int(j == 0 or high is None or high - j >= lowest)
        for i in reversed(range(j)):
            if i + 2 <= length[j]:
                break
            low = numbers[i]
            are_neighbours = j == i + 1
            has_room_between = low is not None and (high is None or high - low >= j - i)
            fits = has_room_between
            if are_neighbours:
                fits = keys[i] < keys[j]
            if fits and length[i] and length[i] + 1 > length[j]:
                length[j] = length[i] + 1
                previous[j] = i
    ends = [j for j, number in enumerate(numbers) if length[j] and (number is not None or j == len(keys) - 1)]
    kept = set()
    j = max(ends, key=length.__getitem__, default=-1)
    while j >= 0:
        kept.add(j)
        j = previous[j]
    return kept
