"""The jinja2 templates of reports and workflows."""

from collections.abc import Callable
from typing import Any

import jinja2

from patchq.printable import printable


def render(package: str, template: str, filters: dict[str, Callable[..., Any]] | None = None, **values: Any) -> str:
    """Render one of a package's templates. HTML and XML are escaped; any other format brings its own filters."""
    start, end = ("[[", "]]") if template.endswith(".yml") else ("{{", "}}")  # a workflow has braces of its own
    environment = jinja2.Environment(
        variable_start_string=start,
        variable_end_string=end,
        loader=jinja2.PackageLoader(package),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= filters or {}
    return printable(environment.get_template(template).render(values))
