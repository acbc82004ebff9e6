"""What a folder holds, in enough detail to notice any write to it, and taking it back to that state."""

import os
import shutil
import stat
from collections.abc import Collection
from pathlib import Path

# For each path below a folder: its mode and, unless it is a folder, its size and the time of its last change.
Listing = dict[str, str]


def list_folder(folder: Path, but: Collection[Path] = ()) -> Listing:
    """List all that is below the folder, but for those paths. No link is followed."""
    skipped = {str(path) for path in but}
    listing = {}
    pending = [str(folder)]
    while pending:
        above = pending.pop()
        if not os.access(above, os.R_OK | os.X_OK):
            continue
        for entry in list(os.scandir(above)):
            if entry.path in skipped:
                continue
            found = entry.stat(follow_symlinks=False)
            listing[entry.path] = describe(found)
            if stat.S_ISDIR(found.st_mode):
                pending.append(entry.path)
    return listing


def describe(found: os.stat_result) -> str:
    if stat.S_ISDIR(found.st_mode):
        return f"{found.st_mode}"
    return f"{found.st_mode} {found.st_size} {found.st_ctime_ns}"


def restore(folder: Path, listing: Listing, but: Collection[Path] = ()) -> bool:
    """Remove what has been added since the listing. False, with nothing removed, if anything else has changed."""
    now = list_folder(folder, but)
    if not now.items() >= listing.items():
        return False
    for path in sorted(now.keys() - listing.keys()):
        remove(Path(path))
    return True


def remove(path: Path) -> None:
    """Remove a file, a link or a whole folder, also where a build or a test has made folders read-only."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(stat.S_IRWXU)
    for above, names, _ in os.walk(path):
        for folder in (Path(above, name) for name in names):
            if not folder.is_symlink():
                folder.chmod(stat.S_IRWXU)
    shutil.rmtree(path)
