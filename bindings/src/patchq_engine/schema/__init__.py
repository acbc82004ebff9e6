"""A JSON schema as a grammar that allows nothing which the schema forbids.

llama.cpp's own converter passes over what it cannot express, and does not say so. This one goes the other way: where
it cannot be exact it allows less than the schema does, or refuses.

    document.py   the subschemas, and what several of them demand of one value
    values.py     the rules for a value, an array and an object
    strings.py    the rules for a string; patterns.py reads regular expressions for them
    numbers.py    the rules for a number
    grammar.py    the rules as GBNF
"""

import json
from collections.abc import Mapping
from typing import Any

from patchq_engine.schema.document import Document
from patchq_engine.schema.grammar import Grammar, refusal
from patchq_engine.schema.values import Values


def json_grammar(schema: Mapping[str, Any], *, strict: bool = True) -> str:
    """Return a GBNF grammar, for `Sampler(model, grammar=...)`, of JSON that follows the schema.

    Args:
        strict: Whether a keyword that the grammar cannot enforce raises `SamplerError`. With False it is passed over,
            and the JSON may break it.
    """
    try:
        document = Document(json.loads(json.dumps(schema, allow_nan=False)), strict)
        return Values(Grammar()).gbnf(document.at(()))
    except (ValueError, RecursionError) as error:
        raise refusal(str(error)) from error
