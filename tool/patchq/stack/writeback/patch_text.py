"""From commits back to patch files. A file whose text still gives its commits is kept, byte for byte."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from patchq.errors import PatchError, PatchqError
from patchq.series.folder import PatchFile
from patchq.series.model import Commit
from patchq.series.names import slug
from patchq.series.offset import Offset
from patchq.series.reader import clean_lines, tidy
from patchq.series.writer import Draft, mail_date, rewrite, saved_like, write_mail
from patchq.stack.replay.model import Pick
from patchq.stack.store.apply_series import offsets_giving, patched, read_for
from patchq.stack.store.diffs import stat_and_diff
from patchq.stack.store.objects import Store, StoredCommit


@dataclass(frozen=True)
class Rendered:
    old: PatchFile | None
    new: PatchFile  # under its old name, or one without a number


@dataclass(frozen=True)
class Wishes:
    """How the patches are to be written."""

    levels: Mapping[str, int | None] = field(default_factory=dict)  # the -p level at which each old one applied
    new_level: int | None = None  # the one that is given for a new patch
    known: set[Offset] | None = None  # a patch that would apply with any other offset gets new line numbers
    refreshed: Collection[str] = ()  # these get new diffs in any case


def render(store: Store, picks: list[Pick], files: list[PatchFile], wishes: Wishes = Wishes()) -> list[Rendered]:
    by_name = {file.file: file for file in files}
    used = set()
    rendered = []
    for _, group in itertools.groupby((pick for pick in picks if pick.new), lambda pick: pick.file or pick.new):
        members = [(store.read_commit(pick.new), pick) for pick in group]
        old = by_name.get(members[0][1].file)
        level = old.strip if old else wishes.new_level
        fresh = PatchFile(slug(members[0][0].message) + ".patch", b"", level)
        is_first = old is not None and old.file not in used  # its mails may have been parted
        commits = [commit for commit, _ in members]
        if old:
            texts = _texts(store, members, old, wishes)
        else:
            texts = iter(())
        mails = _mails(store, commits, 1 if fresh.strip is None else fresh.strip)
        data = _first_that_reads_back(store, fresh, commits, itertools.chain(texts, mails))
        if old and is_first:
            rendered.append(Rendered(old, replace(old, data=data)))
        else:
            rendered.append(Rendered(None, replace(fresh, data=data)))
        used.add(members[0][1].file)
    return rendered


def _draft(store: Store, commit: StoredCommit, strip: int) -> Draft:
    if not mail_date(commit.author):
        raise PatchqError(
            f"the commit `{commit.subject}` has a date that no patch can hold: @{commit.author.time}",
            hint="Give it another with `git commit --amend --date=now` in the work tree. Then run `patchq export`.",
        )
    message = tidy(commit.message) or "Change\n"
    return Draft(commit.author, message, *stat_and_diff(store, store.tree_of(commit.parent), commit.tree, strip))


def _mails(store: Store, commits: list[StoredCommit], strip: int) -> Iterator[bytes]:
    yield b"\n".join(write_mail(_draft(store, commit, strip)) for commit in commits)


def _texts(store: Store, members: list[tuple[StoredCommit, Pick]], old: PatchFile, wishes: Wishes) -> Iterator[bytes]:
    """Yield possible texts for these commits, the one that is closest to the old file first."""
    patch = old.parse(wishes.levels.get(old.file))
    originals = patch.commits

    def is_unchanged(commit: StoredCommit, original: Commit) -> bool:
        if (commit.author, tidy(commit.message)) != (original.author, original.message) or old.file in wishes.refreshed:
            return False
        offsets = offsets_giving(store, store.tree_of(commit.parent), commit.tree, old.file, original)
        return offsets is not None and (wishes.known is None or wishes.known.issuperset(offsets))

    unchanged = [is_unchanged(commit, originals[pick.index]) for commit, pick in members]
    if all(unchanged) and [pick.index for _, pick in members] == list(range(len(originals))):
        yield old.data
    lines = clean_lines(old.data)
    # A level that was only found is kept where it would be found again. With `a/` and `b/` there is no doubt.
    if old.strip is not None:
        levels = [old.strip]
    elif patch.strip == 0:
        levels = [0, 1]
    else:
        levels = [1]
    for strip in levels:
        parts = []
        if originals[0].layout:
            parts = lines[: originals[0].layout.start]  # a cover letter
        for (commit, pick), stays in zip(members, unchanged, strict=True):
            original = originals[pick.index]
            if stays and original.layout and strip == patch.strip:
                parts += lines[original.layout.start : original.layout.end]
            else:
                parts.append(rewrite(_draft(store, commit, strip), original, lines))
        yield saved_like(b"".join(parts), old.data)
        yield b"".join(parts)


def _first_that_reads_back(store: Store, file: PatchFile, commits: list[StoredCommit], texts: Iterator[bytes]) -> bytes:
    cause = "it would be read back as another change, message or author"
    for data in texts:
        try:
            found = read_for(store, store.tree_of(commits[0].parent), replace(file, data=data)).commits
            trees = [
                patched(store, store.tree_of(c.parent), file.file, text)[0]
                for c, text in zip(commits, found, strict=False)
            ]
        except PatchError as error:
            cause = error.cause
            continue
        if (
            len(found) == len(commits)
            and trees == [commit.tree for commit in commits]
            and all(_says_the_same(file, text, commit) for text, commit in zip(found, commits, strict=True))
        ):
            return data
    raise PatchqError(
        f"the commit `{commits[0].subject}` cannot be written as a patch: {cause}",
        hint="Amend it in the work tree. If its message quotes a patch, indent that. Then run `patchq export`.",
    )


def _says_the_same(file: PatchFile, text: Commit, commit: StoredCommit) -> bool:
    """Whether a patch that was read back has the commit's message and author, whatever their white space."""
    read = text.author
    meant = commit.author
    # An author with no name is given the address, and a patch with no message its file's name.
    is_same_name = read.name.split() == meant.name.split() or not meant.name.strip()
    is_same_message = text.message.split() == commit.message.split() or text.message == f"{file.stem}\n"
    is_same_author = is_same_name and (read.email, read.time) == (meant.email.strip(), meant.time)
    return is_same_author and (is_same_message or not commit.message.strip())
