"""A schema's grammar allows only JSON that an independent validator takes, or there is none."""

import json
import random
from decimal import Decimal

import jsonschema
import pytest

from patchq_engine import Dist, LogitBias, NgramDrafter, Sampler, SamplerError, generate, json_grammar
from support.engine import new_context
from support.schemas import BOUNDS, random_schema, random_text

TEXT = {"type": "string"}
WHOLE = {"type": "integer"}
WORD = TEXT | {"pattern": "^[a-f]{1,4}$"}
CAT = {"properties": {"kind": {"const": "cat"}, "lives": WHOLE}}
DOG = {"properties": {"kind": {"const": "dog"}, "lives": WHOLE}}
TREE = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#"}}}, "required": ["kids"]}

DRAFT_4, DRAFT_7 = ({"$schema": f"http://json-schema.org/draft-0{number}/schema#"} for number in (4, 7))
DRAFT_2019 = {"$schema": "https://json-schema.org/draft/2019-09/schema"}
WIDE = {"properties": {f"p{number}": WHOLE for number in range(600)}}


def is_valid(schema, text):
    validator = jsonschema.validators.validator_for(schema)
    return validator(schema, format_checker=validator.FORMAT_CHECKER).is_valid(json.loads(text))


def words(*lengths):
    return [json.dumps("a" * length) for length in lengths]


def allows(model, grammar, text):
    sampler = Sampler(model, grammar=grammar)
    try:
        for token in [*(3 + byte for byte in text.encode()), model.vocab.eos]:
            sampler.accept(token)
    except SamplerError:
        return False
    return True


@pytest.mark.parametrize("count", [120, pytest.param(5000, marks=pytest.mark.slow)])
def test_random_texts_of_random_schemas_are_valid(llama, count):
    n_texts = 0
    for seed in range(count):
        schema = random_schema(random.Random(seed))
        try:
            grammar = json_grammar(schema)
        except SamplerError:
            continue
        for text in filter(None, (random_text(llama, grammar, draw) for draw in range(5))):
            assert is_valid(schema, text), (seed, text)
            n_texts += 1
    print(f"{n_texts} texts")
    assert n_texts > 2.5 * count


def test_numbers_near_random_bounds_are_allowed_just_if_they_are_valid(llama):
    rng = random.Random(0)
    for _ in range(40):
        low, high = sorted(rng.sample(BOUNDS[:-2], 2))
        sides = {rng.choice(["minimum", "exclusiveMinimum"]): low, rng.choice(["maximum", "exclusiveMaximum"]): high}
        schema = {"type": "number", **dict(rng.sample(list(sides.items()), rng.randint(1, 2)))}
        grammar = json_grammar(schema)
        steps = ["0", "1", "-1", "90", "-90", "0.01", "-0.01"]
        for text in [str(Decimal(str(bound)) + Decimal(step)) for bound in (low, high) for step in steps]:
            assert allows(llama, grammar, text) == is_valid(schema, text), (schema, text)


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (WHOLE | {"minimum": 105}, ["105", "1000"], ["15", "104"]),
        (WHOLE | {"multipleOf": 7, "minimum": -20}, ["-14", "0", "7000000007"], ["-21", "15"]),
        ({"type": "number", "exclusiveMaximum": 1}, ["0.999", "-3"], ["0.99999999999999999999", "1e1"]),
        (TEXT | {"pattern": r"^\d{3}$"}, ['"012"'], ['"abc"', '"0123"']),
        (TEXT | {"pattern": "^a|b$"}, ['"ax"', '"xb"'], ['"xax"']),
        (TEXT | {"pattern": "^.+$", "maxLength": 3}, [r'"a\"b"'], ['"abcd"', r'"\n"']),
        (TEXT | {"minLength": 2}, [r'"\u00e9\ud83d\ude00"'], [r'"\ud83d\ude00"']),
        (TEXT | {"minLength": 1001, "maxLength": 3002}, words(1001, 3002), words(1000, 3003)),
        (TEXT | {"format": "date"}, ['"2024-02-29"', '"2000-02-29"'], ['"2023-02-29"', '"1900-02-29"', '"2024-04-31"']),
        ({"enum": ['a "b"', 1, True, "longer"], "maxLength": 5}, [r'"a \"b\""', "1", "true"], ['"longer"']),
        ({"enum": [1, True, 2.5], "type": "integer"}, ["1"], ["true", "2.5"]),
        ({"type": "object", "required": ["a"]}, ['{"a": [], "b": 1}'], ["{}"]),
        ({"properties": {"a": WHOLE}, "additionalProperties": TEXT}, ['{"a": 1, "ab": ""}'], [r'{"\u0061": ""}']),
        ({"properties": {"a": False, "b": WHOLE}, "minProperties": 1}, ['{"b": 1}'], ["{}", '{"a": 1}']),
        ({"prefixItems": [WHOLE], "items": TEXT, "maxItems": 2}, ["[1]", '[1, "a"]'], ['["a"]', '[1, "a", "b"]']),
        ({"allOf": [TEXT, {"maxLength": 2}]}, ['"ab"'], ["{}", '"abc"']),
        ({"$ref": "#/$defs/a", "minLength": 2, "$defs": {"a": WORD}}, ['"ab"'], ['"a"', '"xy"']),
        ({"oneOf": [CAT, DOG]}, ['{"kind": "dog", "lives": 1}'], ['{"lives": 1}']),
        ({"prefixItems": [WHOLE, False]}, ["[1]"], ["[1, 2]"]),
        (DRAFT_7 | {"prefixItems": [TEXT], "items": WHOLE}, ["[]", "[1]"], ['["a"]']),
        (DRAFT_2019 | {"prefixItems": [TEXT], "items": WHOLE}, ["[]", "[1]"], ['["a"]']),
        (DRAFT_7 | {"$ref": "#/definitions/a", "type": "string", "definitions": {"a": WHOLE}}, ["1"], ['"a"']),
        (DRAFT_4 | WHOLE | {"const": "a"}, ["1"], ['"a"']),
        (WIDE, ["{}", '{"p599": 1}', '{"p0": 1, "p99": 1, "p100": 1, "p357": 1}'], ['{"p599": ""}']),
        (TREE, ['{"kids": [{"kids": []}]}'], ['{"kids": [{}]}']),
    ],
)
def test_what_a_grammar_allows(llama, schema, valid, invalid):
    grammar = json_grammar(schema)
    for text in valid + invalid:
        assert allows(llama, grammar, text) == is_valid(schema, text) == (text in valid), text


@pytest.mark.parametrize(
    ("keyword", "schema", "valid"),
    [
        ("not", {"not": TEXT}, "1"),
        ("uniqueItems", {"items": WHOLE, "uniqueItems": True}, "[1, 2]"),
        ("oneOf", {"oneOf": [WHOLE, {"minimum": 2}]}, "1"),
        ("multipleOf", {"multipleOf": 0.25}, "0.5"),
        ("pattern", {"pattern": "^(?!a)"}, '"b"'),
        ("pattern", {"pattern": "a.{30}$"}, *words(31)),
        ("format", {"format": "ipv6"}, '"::1"'),
        ("patternProperties", {"patternProperties": {"^a": WHOLE}, "additionalProperties": False}, '{"ab": 1}'),
    ],
)
def test_a_keyword_that_cannot_be_enforced_is_named_or_passed_over(llama, keyword, schema, valid):
    with pytest.raises(SamplerError, match=f"{keyword} at #/allOf/0 cannot be enforced"):
        json_grammar({"allOf": [schema]})
    assert allows(llama, json_grammar(schema, strict=False), valid)


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "colour"}, "type at # cannot be"),
        ({"prefixItems": [TEXT], "items": [WHOLE]}, "items at # cannot be"),
        ({"$ref": "#/nowhere"}, "leads nowhere"),
        ({"$ref": "http://localhost/s.json"}, "no JSON pointer"),
        ({"anyOf": [{"$ref": "#"}, TEXT]}, "part of itself"),
        ({"items": {"minimum": 2, "maximum": 1}, "minItems": 1}, "minimum, maximum at #/items"),
    ],
)
def test_a_schema_that_has_no_grammar(schema, message):
    with pytest.raises(SamplerError, match=f"cannot be made into a grammar: .*{message}"):
        json_grammar(schema, strict=False)


def test_generated_text_follows_the_schema(llama):
    schema = {"properties": {"first name": WORD, "n": {"enum": [1.5, None]}}, "required": ["first name", "n"]}
    context = new_context(llama)
    for seed in range(4):
        sampler = Sampler(llama, Dist(seed), grammar=json_grammar(schema))
        result = generate(context, [1, 9], sampler=sampler, drafter=NgramDrafter() if seed % 2 else None).finish()
        assert result.stop_reason == "end" and is_valid(schema, result.text)


def test_a_control_token_that_the_grammar_took_as_text_is_in_the_text(llama):
    sampler = Sampler(llama, LogitBias({1: 50}), Dist(0), grammar=json_grammar({"const": "<s>"}))
    result = generate(new_context(llama), [1, 9], sampler=sampler).finish()
    assert (result.text, result.tokens[1]) == ('"<s>"', 1)
