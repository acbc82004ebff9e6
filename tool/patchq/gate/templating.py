"""The jinja2 templates of reports and workflows."""

from collections.abc import Callable
from typing import Any

import jinja2

from patchq.printable import printable


def render(template: str, filters: dict[str, Callable[..., Any]] | None = None, **values: Any) -> str:
    """Render a template. Values are escaped in HTML and XML, and any other format brings its own filters."""
    start, end = ("[[", "]]") if template.endswith(".yml") else ("{{", "}}")  # a workflow has braces of its own
    environment = jinja2.Environment(
        variable_start_string=start,
        variable_end_string=end,
        loader=jinja2.PackageLoader("patchq.gate"),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= filters or {}
    return printable(environment.get_template(template).render(values))
