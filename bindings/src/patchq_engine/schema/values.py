"""The rules for a value that meets some demands, and for arrays and objects."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from patchq_engine.schema import numbers, strings
from patchq_engine.schema.document import KEYWORDS, Demands, Subschema, kind_of
from patchq_engine.schema.grammar import Grammar, Symbols, gbnf, literal, refusal

# The keywords of all drafts that constrain a value and have no rules here. Any that no draft defines is an annotation.
_NOT_ENFORCED = {
    "any": ("not", "if", "$dynamicRef", "$recursiveRef", "extends", "disallow"),
    "object": (
        "patternProperties",
        "propertyNames",
        "dependencies",
        "dependentRequired",
        "dependentSchemas",
        "unevaluatedProperties",
    ),
    "array": ("contains", "unevaluatedItems"),
    "integer": ("divisibleBy",),
    "fraction": ("divisibleBy",),
}

# The engine refuses a chain of over 256 rules that each begin with the next, so optional names are skipped in groups.
_NAMES_IN_A_GROUP = 100


def _json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return literal(text.encode(errors="backslashreplace").decode())  # a lone surrogate has no UTF-8


def _refuse_what_is_not_enforced(demands: Demands, kind: str) -> None:
    for keyword in _NOT_ENFORCED.get(kind, ()):
        for part in demands.having(keyword):
            if (keyword, part.keywords[keyword]) != ("propertyNames", {"type": "string"}):
                part.cannot_enforce(keyword)


def _kinds_to_write(demands: Demands) -> list[str]:
    """Return the kinds that `type` allows. With no `type`, a keyword such as `properties` says which is meant."""
    if demands.having("type"):
        return demands.kinds()
    meant = [kind for kind in KEYWORDS if any(map(demands.having, KEYWORDS[kind] + _NOT_ENFORCED.get(kind, ())))]
    return meant or list(KEYWORDS)


def _constant_fits(demands: Demands, value: Any) -> bool:
    """Whether a value of an enum meets the keywords beside it."""
    kind = kind_of(value)
    _refuse_what_is_not_enforced(demands, kind)
    if kind == "string":
        return strings.fits(demands, value)
    if kind in ("integer", "fraction"):
        return numbers.fits(demands, value)
    for keyword in KEYWORDS[kind]:
        for part in demands.having(keyword):
            part.cannot_enforce(keyword, " beside an enum or a const")
    return True


def _property_names(demands: Demands) -> list[str]:
    """Return an object's names in the order of writing, in which the required ones come first."""
    required = demands.names("required")
    names = dict.fromkeys(demands.names("properties") + required)
    return sorted(names, key=lambda name: name not in required)


def _tags(demands: Demands, part: Subschema) -> dict[int, list[str]]:
    """Return, by branch of a oneOf, the optional properties that must be written for a value to meet no other."""
    tags: dict[int, list[str]] = {}
    for (i, first), (j, second) in itertools.combinations(enumerate(part.choices["oneOf"]), 2):
        both = demands.deciding(first, second)
        if both.surely_conflict():
            continue
        ours, theirs = (Demands.of([branch]).names("properties") for branch in (first, second))
        telling = [name for name in ours if name in theirs and both.of_property(name).surely_conflict()]
        if telling:
            tags.setdefault(i, []).append(telling[0])
            tags.setdefault(j, []).append(telling[0])
        else:
            part.cannot_enforce("oneOf", f", as a value may meet both branch {i} and branch {j}")
    return tags


class Values:
    def __init__(self, grammar: Grammar) -> None:
        self._grammar = grammar
        self._space = grammar.choice([], ['" "'], [r'"\n"{1,2}', r"[ \t]{0,20}"])
        self._demands: dict[str, Demands] = {}  # by rule

    def gbnf(self, schema: Subschema) -> str:
        root = self._value(Demands.of([schema]))
        rules = self._grammar.build()
        if root not in rules:
            # The deepest subschema that nothing meets is the likeliest cause, unless it is just `false`.
            unmet = [demands for name, demands in self._demands.items() if name not in rules]
            causes = [demands for demands in unmet if [] not in demands.values("enum")] or unmet
            parts = "; ".join(f"{', '.join(part.keywords)} at {part.pointer}" for part in causes[-1].parts)
            raise refusal(f"it can write no value that meets {parts}")
        return gbnf(root, rules)

    def _value(self, demands: Demands) -> str:
        name = self._grammar.rule(self._alternatives, demands)
        self._demands[name] = demands
        return name

    def _alternatives(self, demands: Demands) -> list[Symbols]:
        choice = demands.next_choice()
        if choice:
            return self._branches(demands, *choice)
        _refuse_what_is_not_enforced(demands, "any")
        constants = demands.constants()
        if constants is not None:
            return [[_json(value)] for value in constants if _constant_fits(demands, value)]
        return [symbols for kind in _kinds_to_write(demands) for symbols in self._of_kind(demands, kind)]

    def _branches(self, demands: Demands, part: Subschema, keyword: str) -> list[Symbols]:
        branches = part.choices[keyword]
        tags = {}
        if keyword == "oneOf":
            tags = _tags(demands, part)
        alternatives: list[Symbols] = []
        for index, branch in enumerate(branches):
            tagged = []
            if index in tags:
                tagged = [branch.requiring(tags[index])]
            alternatives.append([self._value(demands.deciding(branch, *tagged))])
        return alternatives

    def _of_kind(self, demands: Demands, kind: str) -> list[Symbols]:
        _refuse_what_is_not_enforced(demands, kind)
        match kind:
            case "object":
                return [['"{"', self._space, self._grammar.rule(self._members, demands, 0, 0), '"}"']]
            case "array":
                return [['"["', self._space, self._grammar.rule(self._items, demands, 0), '"]"']]
            case "string":
                return [[strings.rule(self._grammar, demands)]]
            case "integer":
                return numbers.integers(self._grammar, demands)
            case "fraction":
                return numbers.fractions(self._grammar, demands)
            case "boolean":
                return [['"true"'], ['"false"']]
        return [['"null"']]

    def _items(self, demands: Demands, index: int) -> Iterator[Symbols]:
        """The rest of an array, after `index` items."""
        least, most = demands.count_range("Items")
        n_first = max((len(part.keywords.get(part.tuple_keywords()[0], ())) for part in demands.parts), default=0)
        # A tuple is written whole and with nothing after it, unless the schema speaks of other lengths.
        if n_first and not demands.having("minItems"):
            least = next((i for i in range(n_first) if i == most or demands.of_item(i).surely_conflict()), n_first)
        if n_first and most is None and not demands.of_item(n_first).parts:
            most = max(least, n_first)
        for part in demands.having("uniqueItems"):
            if part.keywords["uniqueItems"] and (most is None or most > 1):
                part.cannot_enforce("uniqueItems")

        if index >= least:
            yield self._end(index)
        if index == most:
            return
        item = [*self._comma(index), self._value(demands.of_item(index))]
        if index < max(n_first, 1):
            yield [*item, self._grammar.rule(self._items, demands, index + 1)]
        else:
            most_left = None
            if most is not None:
                most_left = most - index
            yield [self._grammar.repeat(self._grammar.choice(item), max(least - index, 1), most_left), self._space]

    def _members(self, demands: Demands, index: int, count: int) -> Iterator[Symbols]:
        """The rest of an object, after `count` members, from its `index`th name on."""
        names = _property_names(demands)
        if index == len(names):
            yield from self._other_members(demands, tuple(names), count)
        elif names[index] in demands.names("required"):
            yield from self._next_member(demands, index, index + 1, count)
        else:
            end = min((index // _NAMES_IN_A_GROUP + 1) * _NAMES_IN_A_GROUP, len(names))
            yield [self._grammar.rule(self._members, demands, end, count)]
            yield from self._next_member(demands, index, end, count)

    def _next_member(self, demands: Demands, index: int, end: int, count: int) -> Iterator[Symbols]:
        """The rest of an object whose next member has one of the names from `index` to before `end`."""
        least, most = demands.count_range("Properties")
        if count == most:
            return
        if index + 1 < end:
            yield [self._grammar.rule(self._next_member, demands, index + 1, end, count)]
        name = _property_names(demands)[index]
        # With no maxProperties, counts that are high enough need no rules of their own.
        if most is not None:
            next_count = count + 1
        else:
            next_count = min(count + 1, max(least, 1))
        rest = self._grammar.rule(self._members, demands, index + 1, next_count)
        yield [*self._comma(count), *self._member(_json(name), demands.of_property(name)), rest]

    def _other_members(self, demands: Demands, names: tuple[str, ...], count: int) -> Iterator[Symbols]:
        """The end of an object, with any members that `properties` does not name."""
        least, most = demands.count_range("Properties")
        if count >= least:
            yield self._end(count)
        invites_others = demands.having("additionalProperties") or demands.having("patternProperties")
        if count == most or (demands.having("properties") and not invites_others and least <= len(names)):
            return
        # A grammar cannot keep these names from repeating, so they count as one.
        if least > len(names) + 1:
            demands.having("minProperties")[0].cannot_enforce("minProperties", " beyond the names in properties")
        elif least > count + 1:
            return
        member = self._member(strings.other_than(self._grammar, names), demands.of_property(None))
        further = self._grammar.choice([*self._comma(1), *member])
        most_left = None
        if most is not None:
            most_left = most - count - 1
        yield [*self._comma(count), *member, self._grammar.repeat(further, 0, most_left), self._space]

    def _member(self, key: str, demands: Demands) -> Symbols:
        return [key, self._space, '":"', self._space, self._value(demands)]

    def _comma(self, n_before: int) -> Symbols:
        if not n_before:
            return []
        return ['","', self._space]

    def _end(self, n_before: int) -> Symbols:
        if not n_before:
            return []
        return [self._space]
