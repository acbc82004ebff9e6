"""The wheel's bill of materials, in CycloneDX: which upstream it holds, and with which patches."""

import hashlib
import json
import re
from email.parser import BytesParser
from pathlib import Path
from typing import Any
from urllib.parse import quote

from patchq.build.workspace import Workspace
from patchq.series.folder import read_series
from patchq.series.metadata import Metadata, read_metadata
from patchq.urls import without_credentials


def write_sbom(workspace: Workspace, root: Path) -> None:
    """Put it into an unpacked wheel, where PEP 770 has it. It has no time or serial number, so builds can repeat."""
    dist_info = next(root.glob("*.dist-info"))
    headers = BytesParser().parsebytes((dist_info / "METADATA").read_bytes())
    name, version = str(headers["Name"]), str(headers["Version"])
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "patchq"}]},
            "component": {"type": "library", "bom-ref": "wheel", "name": name, "version": version},
        },
        "components": [_patched_source(workspace)],
        "dependencies": [{"ref": "wheel", "dependsOn": ["source"]}, {"ref": "source"}],
    }
    (dist_info / "sboms").mkdir(exist_ok=True)
    (dist_info / "sboms" / "patchq.cdx.json").write_text(json.dumps(document, indent=2) + "\n")


def _patched_source(workspace: Workspace) -> dict[str, Any]:
    project, source = workspace.project, workspace.source
    upstream = _upstream(workspace)
    # The tables of patchq.toml may name any patch of the folder, and an `edit` builds only the first few.
    described = {patch.file: patch for patch in read_metadata(read_series(project), project.config.patches)}
    pedigree: dict[str, Any] = {
        "ancestors": [upstream],
        "commits": [{"uid": source.pin.commit}] if source.pin.commit else [],
        "patches": [_patch(described[file.file], hashlib.sha256(file.data).hexdigest()) for file in source.patches],
    }
    if source.dirty:
        pedigree["notes"] = "The source had edits that are in no patch, or lacked some of the series."
    return {
        "type": "library",
        "bom-ref": "source",
        "name": upstream["name"],
        "version": source.tree,
        "description": "Upstream with the patches applied. Its version is the id of that git tree.",
        "pedigree": pedigree,
    }


def _upstream(workspace: Workspace) -> dict[str, Any]:
    """Describe the pin. A local path says nothing to others, so only a URL is given."""
    pin, component = workspace.project.config.upstream, {"type": "library", "name": workspace.project.worktree.name}
    if not re.match(r"(https?|ssh|git)://", pin.git):
        return component | {"version": pin.commit or pin.tree}
    url = without_credentials(pin.git)
    name = url.rstrip("/").rpartition("/")[2].removesuffix(".git")
    reference = {"type": "vcs", "url": quote(url, safe="/:%[]~")}
    return component | {"name": name, "version": pin.commit or pin.tree, "externalReferences": [reference]}


def _patch(patch: Metadata, sha256: str) -> dict[str, Any]:
    """Describe a patch. CycloneDX has no field for its hash or its status, so they go into its URL and its issue."""
    issue = {
        "type": "enhancement" if patch.kind == "feature" else "defect",
        "name": patch.subject,
        "description": f"Upstream-Status: {patch.upstream_status or 'unknown'}",
    }
    return {
        "type": "backport" if patch.upstream_status.startswith("Backport") else "unofficial",
        "diff": {"url": f"{quote(patch.file, errors='surrogateescape')}#sha256={sha256}"},
        "resolves": [issue],
    }
