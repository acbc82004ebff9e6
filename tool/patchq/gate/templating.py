"""The jinja2 templates of reports and workflows."""

import re
from collections.abc import Callable
from typing import Any

import jinja2

# What XML 1.0 forbids, and other control characters. A lone surrogate comes from a file name that is not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def render(template: str, filters: dict[str, Callable[..., Any]] | None = None, **values: Any) -> str:
    """Values are escaped in HTML and XML. Any other format brings its own filters."""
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
