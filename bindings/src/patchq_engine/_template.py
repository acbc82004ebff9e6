"""Jinja as chat templates expect it. A template comes from a model's file, so it runs in a sandbox."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's text for training. Here it only renders its body."""

    tags = {"generation"}  # noqa: RUF012 - Jinja's own declaration

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def _to_json(value: Any, **options: Any) -> str:
    """Write JSON. An iterator, as filters such as `map` give, stands for a list."""
    options.setdefault("ensure_ascii", False)
    return json.dumps(list(value) if isinstance(value, Iterator) else value, **options)


@lru_cache(maxsize=8)
def compiled(template: str) -> Template:
    """Compile with the settings and functions of Hugging Face's transformers, which templates are written for."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag]
    )
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _refuse
    return environment.from_string(template)
