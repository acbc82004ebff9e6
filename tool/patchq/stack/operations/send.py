"""Write a patch as upstream would take it."""

import email.utils
from dataclasses import dataclass, replace
from pathlib import Path

from patchq.config import Project
from patchq.enclosing import ask_git
from patchq.errors import ConflictError, UsageError, WouldLoseWorkError, listing
from patchq.files import content_of, write_whole
from patchq.git import GitError
from patchq.overlays import refuse_as_output
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile, read_series, select
from patchq.series.metadata import describe, settings_by_file, without_own_trailers
from patchq.series.model import Author
from patchq.series.reader import tidy
from patchq.series.writer import Draft, write_mail
from patchq.stack.replay.already_upstream import compare
from patchq.stack.store.base_tree import import_upstream
from patchq.stack.store.diffs import stat_and_diff
from patchq.stack.store.layers import Layer, layers_of
from patchq.stack.store.merge import merge
from patchq.stack.store.objects import Store
from patchq.stack.transaction.transaction import transaction
from patchq.treepath import show


@dataclass(frozen=True)
class Sent:
    file: str
    authors: list[str]
    text: bytes


def send(project: Project, reference: str, author: str, output: Path | None, reporter: Reporter) -> Sent:
    if output:
        refuse_as_output(project, output)
    with transaction(project, reporter) as change:
        store = change.store
        files = read_series(change.project)
        file = select(files, reference)
        _refuse_dependencies(change.project, files, file)
        files = files[: files.index(file) + 1]
        *earlier, layer = layers_of(store, change.compute(files), files)
        tree = import_upstream(change.project, store, reporter)
        drafts = []
        for commit in layer.commits:
            base = store.tree_of(commit.parent)
            merged = merge(store, base, tree, commit.tree)
            if merged.stages or merged.tree == tree or compare(store, base, tree, commit.tree, merged).places:
                raise _not_alone(store, layer, earlier)
            message = tidy(without_own_trailers(commit.message))
            person = _author(change.project, commit.author, author)
            drafts.append(Draft(person, message, *stat_and_diff(store, tree, merged.tree)))
            tree = merged.tree
        text = b"\n".join(map(write_mail, drafts))
        if output and content_of(output) != text:
            if output.exists():
                raise WouldLoseWorkError(f"{output} exists already", hint="Remove it, or give another name.")
            write_whole(output, text)
    return Sent(layer.file.file, [f"{draft.author.name} <{draft.author.email}>" for draft in drafts], text)


def _refuse_dependencies(project: Project, files: list[PatchFile], file: PatchFile) -> None:
    settings = settings_by_file(files, project.config.patches)[file.file]
    references = describe(file.parse(), settings).depends
    if references:
        raise ConflictError(
            f"{file.file} says that it depends on these patches, which the pin does not have:",
            detail=listing(select(files, reference).file for reference in references),
            hint="Send those first. Once upstream has them, take them out of its `Depends-On:`.",
        )


def _not_alone(store: Store, layer: Layer, earlier: list[Layer]) -> ConflictError:
    paths = {*store.differences(layer.before, layer.after)}
    sharing = [other.file.file for other in earlier if paths & {*store.differences(other.before, other.after)}]
    return ConflictError(
        f"{layer.file.file} does not apply to the pin alone. These earlier patches change its files:",
        detail=listing(sharing),
        hint="Send those first, or move it in front of them with `git rebase -i upstream` and `patchq export`.",
    )


def _author(project: Project, own: Author, given: str) -> Author:
    """Return whom `--author` names, or else the patch's own author if that is a person, or else the user."""
    if not given and _is_real(own.email):
        return own
    if not given:
        try:
            given = show(ask_git(project.root, "-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT"))
        except GitError:
            given = ""
    name, address = email.utils.parseaddr(given[: given.rfind(">") + 1])
    if not name or not _is_real(address):
        hint = 'Give one with `--author "NAME <ADDRESS>"`, or set git\'s `user.name` and `user.email`.'
        raise UsageError("the patch needs a real author, with a name and an address", hint=hint)
    return replace(own, name=name, email=address)


def _is_real(address: str) -> bool:
    return "@" in address and not address.endswith("@localhost")
