"""Everything that can be found wrong with a series without building it, in one pass."""

from dataclasses import dataclass, replace

from patchq.config import Project
from patchq.config.gate import RULES
from patchq.errors import PatchError, UsageError
from patchq.gate.lint.changes import check_layers, check_markers, check_mutants, unreadable
from patchq.gate.lint.finding import Finding
from patchq.gate.lint.folder import check_folder, check_other_pins, check_workflows, read_past_errors
from patchq.gate.lint.message import check_declarations, check_message
from patchq.gate.lint.twins import check_twins
from patchq.lab.trees import Trees, open_trees
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile, select, with_levels
from patchq.series.metadata import Metadata, describe, settings_by_file


@dataclass(frozen=True)
class Linted:
    files: list[PatchFile]
    metadata: dict[str, Metadata]  # of the patches that can be read
    trees: Trees
    findings: list[Finding]
    applies: bool  # whatever the rules' levels

    def depends(self, file: str) -> set[str]:
        """Return the patches that it says it depends on. The rule `bad-trailer` reports a name that matches none."""
        return {other.file for name in self.metadata[file].depends for other in self.select(name)}

    def select(self, reference: str) -> list[PatchFile]:
        try:
            return [select(self.files, reference)]
        except UsageError:
            return []


def lint(project: Project, reporter: Reporter, *, reuse: bool) -> Linted:
    """Lint the patch folder, its patches, and the project's other files."""
    config = project.config
    files, unread = read_past_errors(project.patches)
    files = with_levels(files, config)
    was_read = bool(files) or not unread
    if was_read:
        settings_by_file(files, config.patches)  # which refuses a table that is for no patch
    linted = lint_patches(project, files, reporter, reuse=reuse)
    findings = list(unread)
    if was_read:
        findings += check_folder(project.patches, files, unread)
    findings += linted.findings
    findings += check_other_pins(project)
    is_all_read = not unread and len(linted.metadata) == len(files)
    if is_all_read and (RULES | config.check.rules)["stale-workflow"] != "off":
        findings += check_workflows(project, list(linted.metadata.values()))
    return replace(linted, findings=with_rule_levels(project, files, findings), applies=linted.applies and not unread)


def lint_patches(project: Project, files: list[PatchFile], reporter: Reporter, *, reuse: bool = True) -> Linted:
    """Lint these patches, which need not be on disk."""
    config = project.config
    settings = {}
    if files:
        settings = settings_by_file(files, config.patches)
    trees = open_trees(project, files, reporter, reuse=reuse)
    findings: list[Finding] = []
    patches = {}
    metadata = {}
    for file, layer in zip(files, trees.layers, strict=True):
        markers = list(check_markers(file))
        findings += markers
        try:
            patches[file.file] = layer.patch
        except PatchError as error:
            if not any(marker.line == error.line for marker in markers):
                findings.append(unreadable(error))
            continue
        metadata[file.file] = describe(patches[file.file], settings[file.file])
        findings += check_message(project, files, trees, file, metadata[file.file])
        findings += check_declarations(file, patches[file.file], metadata[file.file])
        findings += check_mutants(project, trees, file, metadata[file.file])
    findings += check_layers(trees, patches)
    if (RULES | config.check.rules)["forgotten-twin"] != "off":
        findings += check_twins(trees, patches, config.check.siblings)
    applies = not any(layer.error for layer in trees.layers)
    return Linted(files, metadata, trees, with_rule_levels(project, files, findings), applies)


def with_rule_levels(project: Project, files: list[PatchFile], findings: list[Finding]) -> list[Finding]:
    """Return the findings that are neither off nor allowed, each with its level, in the order of the series."""
    levels = RULES | project.config.check.rules
    order = {file.file: index for index, file in enumerate(files)}
    settings = {}
    if files:
        settings = settings_by_file(files, project.config.patches)
    return [
        replace(finding, level=levels[finding.rule])
        for finding in sorted(findings, key=lambda finding: (order.get(finding.file, -1), finding.file, finding.line))
        if levels[finding.rule] != "off"
        and not (finding.file in order and finding.rule in settings[finding.file].allow)
    ]
