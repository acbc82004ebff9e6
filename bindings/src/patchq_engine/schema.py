"""A JSON schema as a grammar, by llama.cpp's own converter."""

import json
from collections.abc import Mapping
from typing import Any

from patchq_engine._schema import ffi, lib
from patchq_engine.errors import SamplerError


def json_grammar(schema: Mapping[str, Any]) -> str:
    """Return a GBNF grammar, for `Sampler(model, grammar=...)`, of JSON that follows the schema."""
    is_grammar = ffi.new("bool *")
    text = ffi.string(lib.patchq_schema_to_grammar(json.dumps(schema).encode(), is_grammar))
    result: str = text.decode(errors="replace")
    if not is_grammar[0]:
        raise SamplerError(f"the schema cannot be made into a grammar: {result}")
    return result
