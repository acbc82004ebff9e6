"""Random JSON schemas, and random texts that a grammar allows."""

import numpy as np

from patchq_engine import Dist, Sampler

NAMES = ["a", "ab", "b", 'q"', "é", "", "*"]
CONSTANTS = [0, 1, 1.0, -7, 2.5, 105, True, False, None, "", "a", "ab", "12", "<s>", "é\n", [1], [], {"a": 1}]
BOUNDS = [-105, -12, -1, -0.5, 0, 0.1, 1, 1.25, 7, 10, 99.99, 105, 3400, 1e16, 2**63]
ATOMS = ["a", "b", ".", r"\d", r"\D", r"\w", r"\W", r"\s", r"\S", "[a-c]", "[^a]", r"[^\s\d]", '"', r"\\", r"\n", "é"]
TYPES = ["object", "array", "string", "integer", "number", "boolean", "null"]


def random_pattern(rng, depth=2):
    parts = []
    for _ in range(rng.randint(1, 3)):
        is_group = depth and rng.random() < 0.25
        atom = f"({random_pattern(rng, depth - 1)}|{random_pattern(rng, 0)})" if is_group else rng.choice(ATOMS)
        parts.append(atom + rng.choice(["", "", "?", "*", "+", "{2}", "{1,3}", "+?"]))
    chance = 0.8 if depth == 2 else 0.05
    return "^" * (rng.random() < chance) + "".join(parts) + "$" * (rng.random() < chance)


def random_schema(rng):
    definitions = {"x": _subschema(rng, 1, []), "y/z": _subschema(rng, 1, ["#/$defs/x"])}
    return {"allOf": [_subschema(rng, 3, ["#/$defs/x", "#/$defs/y~1z"])], "$defs": definitions}


def _subschema(rng, depth, references):
    """Keywords are combined freely, so many a schema is one that nobody would write."""
    if rng.random() < 0.05:
        return rng.random() < 0.7

    def same_value():
        return _subschema(rng, depth - 1, references)

    def inner_value():
        return _subschema(rng, depth - 1, [*references, "#"])

    def several(make):
        return [make() for _ in range(rng.randint(1, 3))]

    def count():
        return rng.randint(0, 4)

    bounds = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
    numbers = dict.fromkeys(bounds, lambda: rng.choice(BOUNDS)) | {"multipleOf": lambda: rng.choice([1, 3, 10, 0.5])}
    by_type = {
        "integer": numbers,
        "number": numbers,
        "string": {
            "minLength": count,
            "maxLength": count,
            "pattern": lambda: random_pattern(rng),
            "format": lambda: rng.choice(["date", "time", "date-time", "uuid", "ipv4", "email", "uri", "ipv6", "own"]),
        },
    }
    rare = {"enum": lambda: rng.sample(CONSTANTS, 6), "const": lambda: rng.choice(CONSTANTS)}
    if references:
        rare["$ref"] = lambda: rng.choice(references)
    if depth > 0:
        by_type["array"] = {"items": inner_value, "prefixItems": lambda: several(inner_value)}
        by_type["array"] |= {"minItems": count, "maxItems": count, "uniqueItems": lambda: rng.random() < 0.3}
        by_type["object"] = {
            "properties": lambda: {name: inner_value() for name in rng.sample(NAMES, 3)},
            "required": lambda: rng.sample(NAMES, rng.randint(0, 2)),
            "additionalProperties": inner_value,
            "minProperties": count,
            "maxProperties": count,
        }
        rare |= dict.fromkeys(["allOf", "anyOf", "oneOf"], lambda: several(same_value))
    name = rng.choice(list(by_type))
    schema = {keyword: make() for keyword, make in by_type[name].items() if rng.random() < 0.35}
    schema |= {keyword: make() for keyword, make in rare.items() if rng.random() < 0.08}
    if rng.random() < 0.7:
        schema["type"] = rng.choice([name, name, name, sorted({name, rng.choice(TYPES)})])
    return schema


def random_text(model, grammar, seed):
    """Draw bytes as the engine's grammar allows, with a liking for those that close something. None if it runs on."""
    logits = np.full(model.n_vocab, -1.5, np.float32)
    logits[:2] = -np.inf
    logits[3 : 3 + 128] = 0
    for characters, logit in ((b'"', 3.5), (b"]},", 2), (b"ab\\09{[", 1.5), (b" \t\n", -1)):
        logits[[3 + byte for byte in characters]] = logit
    sampler = Sampler(model, Dist(seed), grammar=grammar)
    text = bytearray()
    while len(text) < 300:
        token = sampler.sample(logits)
        if token == model.vocab.eos:
            return text.decode()
        text.append(token - 3)
    return None
