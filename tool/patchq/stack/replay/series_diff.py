"""Say how a series has changed, as changes to the source."""

import difflib
import re
from dataclasses import dataclass, field

from patchq.config import Project
from patchq.config.pin import Upstream
from patchq.overlays import read_overlays
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile
from patchq.series.model import Blob
from patchq.stack.replay.versions import layers_at, lines_changed_by, pair_up
from patchq.stack.store.diffs import plain_diff
from patchq.stack.store.layers import Layer
from patchq.stack.store.merge import merge
from patchq.stack.store.objects import Store
from patchq.stack.store.project_history import project_at
from patchq.stack.store.renames import Renames
from patchq.treepath import show


@dataclass(frozen=True)
class PatchChange:
    file: str
    # added, removed, changed, reworded, moved, renamed, or rebased: the same lines, among other lines than before
    kinds: list[str]
    was: str = ""  # its old name, if that differs
    message: str = ""  # the difference of its message and author
    source: str = ""  # the difference that it now makes to the source


@dataclass(frozen=True)
class SeriesDiff:
    since: str  # a commit of the project
    old_pin: str
    new_pin: str
    patches: list[PatchChange] = field(default_factory=list)
    overlays: str = ""

    @property
    def is_empty(self) -> bool:
        return self.old_pin == self.new_pin and not self.patches and not self.overlays


def diff_since(project: Project, store: Store, files: list[PatchFile], commit: str, reporter: Reporter) -> SeriesDiff:
    new = layers_at(project, store, files, reporter)
    with project_at(project.root, commit) as past:
        old = []
        old_overlays = ""
        old_pin = ""
        if past:
            old = layers_at(past.project, store, past.files, reporter)
            old_overlays = _overlay_tree(past.project, store)
            old_pin = _name_of(past.config.upstream)
        overlays = _source_diff(store, old_overlays, _overlay_tree(project, store))
    return SeriesDiff(commit, old_pin, _name_of(project.config.upstream), _changes(store, old, new), overlays)


def _name_of(pin: Upstream) -> str:
    name = pin.commit[:12] or f"tree {pin.tree[:12]}"
    if pin.rev:
        return f"{pin.rev} ({name})"
    return name


def _overlay_tree(project: Project, store: Store) -> str:
    files = read_overlays(project).items()
    return store.edit("", {path: store.add_blob(Blob(file.mode, file.data)) for path, file in files})


def _changes(store: Store, old: list[Layer], new: list[Layer]) -> list[PatchChange]:
    pairs = pair_up(store, old, new)
    renames = Renames(store)
    kept = set(pairs.values())
    orders = [layer for layer in old if layer in kept], [pairs[layer] for layer in new if layer in pairs]
    blocks = difflib.SequenceMatcher(None, *orders, autojunk=False).get_matching_blocks()
    in_order = {layer for block in blocks for layer in orders[0][block.a : block.a + block.size]}
    changes = [
        PatchChange(layer.file.file, ["removed"], source=_source_diff(store, layer.after, layer.before))
        for layer in old
        if layer not in kept
    ]
    for layer in new:
        was = pairs.get(layer)
        if was is None:
            source = _source_diff(store, layer.before, layer.after)
            changes.append(PatchChange(layer.file.file, ["added"], "", _message_diff(None, layer), source))
            continue
        kinds, source = _compare(store, was, layer, renames)
        message = _message_diff(was, layer)
        if message:
            kinds.append("reworded")
        if was not in in_order:
            kinds.append("moved")
        old_name = ""
        if was.file.file != layer.file.file:
            kinds.append("renamed")
            old_name = was.file.file
        if kinds:
            changes.append(PatchChange(layer.file.file, kinds, old_name, message, source))
    return changes


def _compare(store: Store, old: Layer, new: Layer, renames: Renames) -> tuple[list[str], str]:
    """Compare the new patch with the old one, carried to the same tree. Where that conflicts, compare their lines."""
    carried = merge(store, old.before, new.before, old.after, renames=renames)
    if not carried.stages:
        if carried.tree == new.after:
            return [], ""
        return ["changed"], _source_diff(store, carried.tree, new.after)
    before = lines_changed_by(store, old)
    after = lines_changed_by(store, new)
    rows = [(path, f"no longer: {line}") for path, line in (before - after).elements()]
    rows += [(path, f"now:       {line}") for path, line in (after - before).elements()]
    paths = sorted({path for path, _ in rows})
    text = "".join(f"{path}\n" + "".join(f"{row}\n" for own, row in rows if own == path) for path in paths)
    return ["changed" if rows else "rebased"], text


def _message_diff(old: Layer | None, new: Layer) -> str:
    def lines(layer: Layer | None) -> list[str]:
        commits = layer.commits if layer else []
        return "\n".join(f"From: {c.author.name} <{c.author.email}>\n{c.message}" for c in commits).splitlines()

    rows = list(difflib.unified_diff(lines(old), lines(new), n=1, lineterm=""))[2:]
    return "".join(f"{row}\n" for row in rows if not row.startswith("@@"))


def _source_diff(store: Store, old: str, new: str) -> str:
    """Return a diff without what changes when lines merely move: line numbers, `index` lines and repeated names."""
    parts = []
    for section in show(b"\n" + plain_diff(store, old or store.edit("", {}), new)).split("\ndiff --git ")[1:]:
        header, marker, hunks = section.partition("\n@@")
        names, *facts = header.rstrip("\n").split("\n")
        moved = [fact.removeprefix("rename to ") for fact in facts if fact.startswith("rename to ")]
        facts = [fact for fact in facts if not fact.startswith(("index ", "--- ", "+++ ", "similarity ", "rename to "))]
        body = re.sub(r"(?m)^@@ -\S+ \+\S+ @@", "@@", (marker + hunks).strip("\n"))
        parts += moved or [names[: len(names) // 2]]  # the header has the one name twice
        parts += facts
        if body:
            parts.append(body)
    return "".join(f"{part}\n" for part in parts)
