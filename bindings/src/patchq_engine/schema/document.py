"""A schema's subschemas, and what several of them demand of one value."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import unquote

from patchq_engine.schema.grammar import refusal

Path = tuple[str | int, ...]

# The keywords that constrain each kind of value. "fraction" is a number that is no integer.
_OF_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
KEYWORDS = {
    "object": ("properties", "required", "additionalProperties", "minProperties", "maxProperties"),
    "array": ("items", "prefixItems", "additionalItems", "minItems", "maxItems", "uniqueItems"),
    "string": ("minLength", "maxLength", "pattern", "format"),
    "integer": _OF_NUMBERS,
    "fraction": _OF_NUMBERS,
    "boolean": (),
    "null": (),
}
_KINDS_OF_TYPE = {kind: {kind} for kind in KEYWORDS if kind != "fraction"} | {"number": {"integer", "fraction"}}

_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_TYPES_OF_KEYWORD: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("$ref", "pattern", "format"), (str,)),
    **dict.fromkeys(("allOf", "anyOf", "oneOf", "enum", "required", "prefixItems"), (list,)),
    **dict.fromkeys(("minimum", "maximum", "multipleOf"), (int, float)),
    **dict.fromkeys(("exclusiveMinimum", "exclusiveMaximum"), (int, float, bool)),  # draft 4 has booleans
    **dict.fromkeys(_COUNTS, (int,)),
    "type": (str, list),
    "properties": (dict,),
}

# The drafts in their order, as a $schema names them, each with the keywords of constraints that it added.
_DRAFTS = {
    "draft-04": (),
    "draft-06": ("const", "contains", "propertyNames"),
    "draft-07": ("if",),
    "draft/2019-09": (
        "$recursiveRef",
        "dependentRequired",
        "dependentSchemas",
        "unevaluatedItems",
        "unevaluatedProperties",
    ),
    "draft/2020-12": ("$dynamicRef", "prefixItems"),
}


def kind_of(value: Any) -> str:
    if isinstance(value, float):
        if value.is_integer():
            return "integer"
        return "fraction"
    names = {dict: "object", list: "array", str: "string", int: "integer", bool: "boolean", type(None): "null"}
    return names[type(value)]


def _identity(value: Any) -> Hashable:
    """Return what is equal for equal JSON values. In Python, True equals 1."""
    if isinstance(value, dict):
        return frozenset((name, _identity(item)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(map(_identity, value))
    return kind_of(value), value


def _pointer(path: Path) -> str:
    return "/".join(["#", *map(str, path)])


class Document:
    def __init__(self, root: Any, strict: bool) -> None:
        self.strict = strict
        self._root = root
        self._subschemas: dict[Path, Subschema] = {}
        self._begun: set[Path] = set()

    def at(self, path: Path) -> "Subschema":
        if path not in self._subschemas:
            if path in self._begun:
                raise refusal(f"a $ref makes {_pointer(path)} part of itself")
            self._begun.add(path)
            self._subschemas[path] = Subschema(self, path, self._value(path))
        return self._subschemas[path]

    def resolve(self, reference: str, source: Path) -> "Subschema":
        """Return the target of a $ref. That starts from the nearest subschema with an $id, or else from the root."""
        problem = f"the $ref {reference} at {_pointer(source)}"
        if reference != "#" and not reference.startswith("#/"):
            raise refusal(f"{problem} is no JSON pointer into this schema")
        path = source
        while path and not self._has_own_id(path):
            path = path[:-1]
        for step in unquote(reference).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            parent = self._value(path)
            if isinstance(parent, dict) and key in parent:
                path += (key,)
            elif isinstance(parent, list) and key.isdecimal() and int(key) < len(parent):
                path += (int(key),)
            else:
                raise refusal(f"{problem} leads nowhere")
        return self.at(path)

    def _has_own_id(self, path: Path) -> bool:
        value = self._value(path)
        if not isinstance(value, dict):
            return False
        own_id = self.in_force(value, path).get("id" if self._draft(path) == "draft-04" else "$id")
        return isinstance(own_id, str) and not own_id.startswith("#")

    def in_force(self, keywords: dict[str, Any], path: Path) -> dict[str, Any]:
        """Return a subschema's keywords without those that its draft ignores."""
        drafts = list(_DRAFTS)
        later = drafts[drafts.index(self._draft(path)) + 1 :]
        if "$ref" in keywords and "draft/2019-09" in later:
            return {"$ref": keywords["$ref"]}
        unknown = {keyword for draft in later for keyword in _DRAFTS[draft]}
        return {keyword: value for keyword, value in keywords.items() if keyword not in unknown}

    def _draft(self, path: Path) -> str:
        """Return the draft that the nearest $schema names, or else the latest."""
        for length in range(len(path), -1, -1):
            value = self._value(path[:length])
            if isinstance(value, dict) and isinstance(value.get("$schema"), str):
                for draft in _DRAFTS:
                    if f"json-schema.org/{draft}/" in value["$schema"]:
                        return draft
        return list(_DRAFTS)[-1]

    def _value(self, path: Path) -> Any:
        value = self._root
        for key in path:
            value = value[key]
        return value


class Subschema:
    """One object of a schema.

    Attributes:
        implied: Itself, and the subschemas that its $ref and allOf apply to the same value.
        choices: The branches of its anyOf and of its oneOf, by keyword.
    """

    def __init__(self, document: Document, path: Path, value: Any) -> None:
        self._document = document
        self._path = path
        self.pointer = _pointer(path)
        if isinstance(value, bool):
            if value:
                value = {}
            else:
                value = {"enum": []}
        if not isinstance(value, dict):
            raise refusal(f"{self.pointer} must be an object or a boolean")
        self.keywords = document.in_force(value, path)
        self._check()
        others = self.children("allOf")
        if "$ref" in value:
            others.insert(0, document.resolve(value["$ref"], path))
        self.implied: tuple[Subschema, ...] = _merged([(self,), *(other.implied for other in others)])
        self.choices = {keyword: self.children(keyword) for keyword in ("anyOf", "oneOf") if keyword in value}

    def _check(self) -> None:
        for keyword, value in self.keywords.items():
            is_valid = keyword not in _TYPES_OF_KEYWORD or type(value) in _TYPES_OF_KEYWORD[keyword]
            if is_valid and keyword in _COUNTS:
                is_valid = value >= 0
            elif is_valid and keyword == "multipleOf":
                is_valid = value > 0
            elif is_valid and keyword == "items" and "prefixItems" in self.keywords:
                is_valid = not isinstance(value, list)
            elif is_valid and keyword == "required":
                is_valid = all(isinstance(name, str) for name in value)
            elif is_valid and keyword == "type":
                is_valid = all(isinstance(name, str) and name in _KINDS_OF_TYPE for name in self.types())
            if not is_valid:
                raise refusal(f"{keyword} at {self.pointer} cannot be {value!r}")

    def child(self, *keys: str | int) -> "Subschema":
        return self._document.at(self._path + keys)

    def children(self, keyword: str) -> list["Subschema"]:
        return [self.child(keyword, index) for index in range(len(self.keywords.get(keyword, ())))]

    def requiring(self, names: list[str]) -> "Subschema":
        """Return a further subschema for the same value: an object that has these properties."""
        return Subschema(self._document, self._path, {"type": "object", "required": names})

    def types(self) -> list[str]:
        names = self.keywords.get("type", list(_KINDS_OF_TYPE))
        if isinstance(names, list):
            return names
        return [names]

    def tuple_keywords(self) -> tuple[str, str]:
        """Return the keywords for an array's first items and for the rest, which were renamed in draft 2020-12."""
        if isinstance(self.keywords.get("items"), list):
            return "items", "additionalItems"
        return "prefixItems", "items"

    def cannot_enforce(self, keyword: str, reason: str = "") -> None:
        """Raise, unless a looser grammar is wanted."""
        if self._document.strict:
            raise refusal(f"{keyword} at {self.pointer} cannot be enforced{reason}. strict=False passes over it")


def _merged(groups: Iterable[Iterable[Subschema]]) -> tuple[Subschema, ...]:
    return tuple(dict.fromkeys(subschema for group in groups for subschema in group))


@dataclass(frozen=True)
class Demands:
    """The subschemas that one value must all meet. For the first `n_decided` choices, a branch is among them."""

    parts: tuple[Subschema, ...] = ()
    n_decided: int = 0

    @classmethod
    def of(cls, subschemas: Iterable[Subschema]) -> Self:
        return cls(_merged(subschema.implied for subschema in subschemas))

    def having(self, keyword: str) -> list[Subschema]:
        return [part for part in self.parts if keyword in part.keywords]

    def values(self, keyword: str) -> list[Any]:
        return [part.keywords[keyword] for part in self.having(keyword)]

    def next_choice(self) -> tuple[Subschema, str] | None:
        choices = [(part, keyword) for part in self.parts for keyword in part.choices]
        if self.n_decided < len(choices):
            return choices[self.n_decided]
        return None

    def deciding(self, *branches: Subschema) -> "Demands":
        """Return the demands if these branches of the next choice hold."""
        return Demands(_merged([self.parts, *(branch.implied for branch in branches)]), self.n_decided + 1)

    def kinds(self) -> list[str]:
        allowed = [set().union(*(_KINDS_OF_TYPE[name] for name in part.types())) for part in self.having("type")]
        return [kind for kind in KEYWORDS if all(kind in kinds for kinds in allowed)]

    def constants(self) -> list[Any] | None:
        """Return the values that every enum, const and type allows, or None if there is no enum or const."""
        lists = self.values("enum") + [[value] for value in self.values("const")]
        if not lists:
            return None
        common = set.intersection(*(set(map(_identity, values)) for values in lists))
        kinds = self.kinds()
        return [value for value in lists[0] if _identity(value) in common and kind_of(value) in kinds]

    def count_range(self, what: str) -> tuple[int, int | None]:
        """Return the limits on "Length", "Items" or "Properties"."""
        return max(self.values(f"min{what}"), default=0), min(self.values(f"max{what}"), default=None)

    def bound(self, side: str) -> tuple[float, bool]:
        """Return the tightest "minimum" or "maximum", and whether it is itself excluded."""
        if side == "minimum":
            sign = 1
        else:
            sign = -1
        exclusive = f"exclusive{side.title()}"
        bounds = [(-sign * math.inf, False)]
        bounds += [(part.keywords[side], part.keywords.get(exclusive) is True) for part in self.having(side)]
        bounds += [(value, True) for value in self.values(exclusive) if not isinstance(value, bool)]
        return max(bounds, key=lambda bound: (sign * bound[0], bound[1]))

    def names(self, keyword: str) -> list[str]:
        """Return the names in "properties" or in "required"."""
        return list(dict.fromkeys(name for names in self.values(keyword) for name in names))

    def of_property(self, name: str | None) -> "Demands":
        """Return the demands on a property's value. None stands for any name that is in no `properties`."""
        subschemas = []
        for part in self.parts:
            if name in part.keywords.get("properties", ()):
                subschemas.append(part.child("properties", str(name)))
            elif "additionalProperties" in part.keywords and not part.keywords.get("patternProperties"):
                subschemas.append(part.child("additionalProperties"))
        return Demands.of(subschemas)

    def of_item(self, index: int) -> "Demands":
        subschemas = []
        for part in self.parts:
            first, rest = part.tuple_keywords()
            if index < len(part.keywords.get(first, ())):
                subschemas.append(part.child(first, index))
            elif rest in part.keywords:
                subschemas.append(part.child(rest))
        return Demands.of(subschemas)

    def surely_conflict(self, depth: int = 3) -> bool:
        """Whether no value can meet them. False may also mean that this cannot tell."""
        if self.constants() == [] or all(self._rule_out(kind, depth) for kind in self.kinds()):
            return True
        choice = self.next_choice()
        if not choice or not depth:
            return False
        part, keyword = choice
        return all(self.deciding(branch).surely_conflict(depth - 1) for branch in part.choices[keyword])

    def _rule_out(self, kind: str, depth: int) -> bool:
        if kind in ("integer", "fraction"):
            low, is_low_excluded = self.bound("minimum")
            high, is_high_excluded = self.bound("maximum")
            return low > high or (low == high and (is_low_excluded or is_high_excluded))
        if kind == "object" and depth:
            return any(self.of_property(name).surely_conflict(depth - 1) for name in self.names("required"))
        return False
