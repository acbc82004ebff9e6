"""The rules for a JSON string, by its length, patterns and format."""

import json
from collections.abc import Iterator, Sequence

from patchq_engine.schema import patterns
from patchq_engine.schema.document import Demands, Subschema
from patchq_engine.schema.grammar import Grammar, Symbols, literal
from patchq_engine.schema.patterns import Pattern, Ranges, State, UnsupportedError

_QUOTE = literal('"')
_NEED_ESCAPES = ((0x00, 0x1F), (0x22, 0x22), (0x5C, 0x5C))
_SURROGATES = (0xD800, 0xDFFF)
_HEX = "[0-9a-fA-F]"
_ANY_ESCAPE = [
    r'["\\/bfnrt]',
    f'"u" [0-9a-cA-CefEF] {_HEX}{{3}}',
    f'"u" [dD] [0-7] {_HEX}{{2}}',
    rf'"u" [dD] [89abAB] {_HEX}{{2}} "\\u" [dD] [c-fC-F] {_HEX}{{2}}',  # a pair of surrogates is one character
]

_MONTH_AND_DAY = r"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_BY_FOUR = "(0[48]|[2468][048]|[13579][26])"
_YEAR = r"([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])"
_DATE = rf"({_YEAR}-{_MONTH_AND_DAY}|(\d\d{_BY_FOUR}|{_BY_FOUR}00)-02-29)"
_HOUR_AND_MINUTE = r"([01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{_HOUR_AND_MINUTE}:[0-5]\d(\.\d{{1,6}})?(Z|[-+]{_HOUR_AND_MINUTE})"
_BYTE = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_HOST = r"([a-z0-9]+(-[a-z0-9]+)*\.)+[a-z]{2,}"
_URI_TEXT = f"([-A-Za-z0-9._~!$&'()*+,;=:@/?]|%{_HEX}{{2}})*"
# Those for e-mail addresses and URIs take only the usual forms.
_FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}T{_TIME}",
    "uuid": f"{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}}",
    **{f"uuid{n}": f"{_HEX}{{8}}-{_HEX}{{4}}-{n}{_HEX}{{3}}-[89abAB]{_HEX}{{3}}-{_HEX}{{12}}" for n in range(1, 6)},
    "ipv4": rf"{_BYTE}(\.{_BYTE}){{3}}",
    "email": rf"[-\w+]+(\.[-\w+]+)*@{_HOST}",
    "uri": rf"[a-z]+://{_HOST}(:\d{{1,4}})?([/?]{_URI_TEXT})?(#{_URI_TEXT})?",
}
# The standard's other formats. One that it does not define is an annotation.
_OTHER_FORMATS = {"duration", "hostname", "idn-email", "idn-hostname", "ipv6", "iri", "iri-reference", "json-pointer"}
_OTHER_FORMATS |= {"regex", "relative-json-pointer", "uri-reference", "uri-template"}


def fits(demands: Demands, text: str) -> bool:
    least, most = demands.count_range("Length")
    if len(text) < least or (most is not None and len(text) > most):
        return False
    return all(patterns.matches(pattern, text) for _, _, pattern in _patterns(demands))


def rule(grammar: Grammar, demands: Demands) -> str:
    least, most = demands.count_range("Length")
    if most is not None and most < least:
        return grammar.choice()
    enforced = [patterns.any_text(least, most)]
    states = None
    for part, keyword, pattern in _patterns(demands):
        try:
            states = patterns.automaton([*enforced, pattern])
            enforced.append(pattern)
        except UnsupportedError as error:
            part.cannot_enforce(keyword, f", as with the string's minLength, maxLength and other keywords it {error}")
    if states:
        return _quoted(grammar, states)
    character = grammar.rule(_character, patterns.EVERYTHING)
    return grammar.choice([_QUOTE, grammar.repeat(character, least, most), _QUOTE])


def other_than(grammar: Grammar, names: Sequence[str]) -> str:
    """Return the rule for any string but these, however it is escaped."""
    prefixes = sorted({"", *(name[:end] for name in names for end in range(len(name) + 1))})
    numbers = {prefix: number for number, prefix in enumerate(prefixes)}
    diverged = len(prefixes)  # the state once no name can match
    moves: dict[str, list[tuple[Ranges, int]]] = {prefix: [] for prefix in prefixes}
    for prefix in prefixes[1:]:
        code = ord(prefix[-1])
        moves[prefix[:-1]].append((((code, code),), numbers[prefix]))
    states = []
    for prefix in prefixes:
        others = patterns.complement(ranges[0] for ranges, _ in moves[prefix])
        states.append(State(prefix not in names, (*moves[prefix], (others, diverged))))
    return _quoted(grammar, [*states, State(True, ((patterns.EVERYTHING, diverged),))])


def _patterns(demands: Demands) -> Iterator[tuple[Subschema, str, Pattern]]:
    """Yield each pattern that the string must match, after the subschema and the keyword that it is from."""
    for part in demands.having("pattern"):
        try:
            yield part, "pattern", patterns.parse(part.keywords["pattern"])
        except UnsupportedError as error:
            part.cannot_enforce("pattern", f", as it {error}")
    for part in demands.having("format"):
        name = part.keywords["format"]
        if name in _FORMATS:
            yield part, "format", patterns.parse(f"^{_FORMATS[name]}$")
        elif name in _OTHER_FORMATS:
            part.cannot_enforce("format", f", as there are no rules for {name}")


def _quoted(grammar: Grammar, states: Sequence[State]) -> str:
    def rest(number: int) -> Iterator[Symbols]:
        if states[number].can_end:
            yield [_QUOTE]
        for ranges, following in states[number].moves:
            yield [grammar.rule(_character, ranges), grammar.rule(rest, following)]

    return grammar.choice([_QUOTE, grammar.rule(rest, 0)])


def _character(ranges: Ranges) -> Iterator[Symbols]:
    """One of these characters as JSON writes it. Only where any will do can it take an escape that it does not need."""
    plain = patterns.complement([*patterns.complement(ranges), *_NEED_ESCAPES, _SURROGATES])
    if plain:
        yield ["[" + "".join(f"\\U{first:08X}-\\U{last:08X}" for first, last in plain) + "]"]
    if ranges == patterns.EVERYTHING:
        escapes = _ANY_ESCAPE
    else:
        codes = [code for first, last in _NEED_ESCAPES for code in range(first, last + 1)]
        escapes = [literal(json.dumps(chr(code))[2:-1]) for code in codes if patterns.contains(ranges, code)]
    if escapes:
        # In one group behind the backslash, they cost a sampler nothing until that has come.
        yield [literal("\\"), f"({' | '.join(escapes)})"]
