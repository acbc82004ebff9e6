"""Output under a schema's grammar is JSON that an independent validator takes."""

import json

import jsonschema
import pytest

from patchq_engine import Dist, NgramDrafter, Sampler, SamplerError, generate, json_grammar
from support.engine import new_context

WORD = {"type": "string", "pattern": "^[a-f]{1,4}$"}
SCHEMAS = [
    {"type": "integer", "minimum": -12, "maximum": 3400},
    {"enum": ['a "b"', "é\n", 1.5, None]},
    {"type": "array", "items": {"$ref": "#/$defs/word"}, "minItems": 2, "maxItems": 3, "$defs": {"word": WORD}},
    {
        "type": "object",
        "properties": {"first name": WORD, "ok": {"type": "boolean"}, "n": {"anyOf": [{"const": 1}, WORD]}},
        "required": ["first name", "n"],
        "additionalProperties": False,
    },
]


@pytest.mark.parametrize("schema", SCHEMAS)
def test_random_output_follows_the_schema(llama, schema):
    context, texts = new_context(llama), set()
    for seed in range(8):
        sampler = Sampler(llama, Dist(seed), grammar=json_grammar(schema))
        result = generate(context, [1, 9], sampler=sampler, drafter=NgramDrafter() if seed % 2 else None).finish()
        assert result.stop_reason == "end"
        jsonschema.validate(json.loads(result.text), schema)
        texts.add(result.text)
    assert len(texts) > 1


@pytest.mark.parametrize("schema", [{"type": "colour"}, {"$ref": "#/nowhere"}, {"$ref": "http://localhost/s.json"}])
def test_a_schema_that_has_no_grammar(schema):
    with pytest.raises(SamplerError, match="cannot be made into a grammar"):
        json_grammar(schema)
