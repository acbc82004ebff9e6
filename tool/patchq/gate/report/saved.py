"""Write and read reports as JSON."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from patchq.errors import DamagedStateError, UsageError
from patchq.gate.report.model import Report
from patchq.json_state import FORMAT, decode


def as_json(report: Report, *, texts: bool) -> dict[str, Any]:
    """Return the report as plain values: with its diffs and logs if `texts` is set."""

    def table(items: list[tuple[str, Any]]) -> dict[str, Any]:
        kept = ((key, value) for key, value in items if texts or key not in ("diff", "output"))
        return {key: value.replace("\0", "\\x00") if isinstance(value, str) else value for key, value in kept}

    return {"format": FORMAT, "ok": report.ok, **asdict(report, dict_factory=table)}


def read_report(file: Path) -> Report:
    try:
        return decode(file.read_bytes(), Report, file, derived=("ok",))
    except DamagedStateError as error:
        raise UsageError(error.message, hint="Give files that `patchq check --save FILE` wrote.") from None
