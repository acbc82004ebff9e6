"""The rule that every place which holds the pin holds the same one."""

import os
from collections.abc import Iterator

from patchq.config import Project
from patchq.gate.lint.finding import Finding
from patchq.stack.writeback.other_pins import find_mismatches


def check_other_pins(project: Project) -> Iterator[Finding]:
    remedy = "Move the pin with `patchq rebase REV`, which changes every place. Or correct [[upstream.also_in]]."
    for mismatch in find_mismatches(project):
        file = os.path.relpath(project.root / mismatch.path, project.patches)
        yield Finding("other-pin", file, mismatch.line, mismatch.message, remedy)
