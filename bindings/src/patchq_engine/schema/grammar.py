"""Collect rules, and write those that can match as GBNF."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from patchq_engine.errors import SamplerError

# The symbols of one alternative. Each is GBNF that names no rule, or a rule's name, perhaps with a count such as {2,5}.
Symbols = Sequence[str]
Alternatives = Iterable[Symbols]

_MAX_RULES = 100_000
_MAX_COUNT = 1000  # the engine takes a count above 2000 as no limit


def refusal(reason: str) -> SamplerError:
    return SamplerError(f"the schema cannot be made into a grammar: {reason}")


def literal(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


class Grammar:
    def __init__(self) -> None:
        self._names: dict[Hashable, str] = {}
        self._unbuilt: deque[tuple[str, Callable[..., Alternatives], tuple[Hashable, ...]]] = deque()
        self._rules: dict[str, list[Symbols]] = {}

    def rule(self, build: Callable[..., Alternatives], *arguments: Hashable) -> str:
        """Return the name of the rule `build(*arguments)`. It is built later and once, so it may refer to itself."""
        key = build, arguments
        if key not in self._names:
            if len(self._names) == _MAX_RULES:
                raise refusal(f"it needs over {_MAX_RULES} rules; look for many anyOf or oneOf on one value")
            self._names[key] = f"r{len(self._names)}"
            self._unbuilt.append((self._names[key], build, arguments))
        return self._names[key]

    def choice(self, *alternatives: Symbols) -> str:
        """Return the name of a rule with these alternatives."""
        return self.rule(list, tuple(map(tuple, alternatives)))

    def repeat(self, item: str, least: int, most: int | None) -> str:
        """Return the name of a rule that repeats another. None is no limit."""
        return self.rule(self._repetitions, item, least, most)

    def _repetitions(self, item: str, least: int, most: int | None) -> Iterator[Symbols]:
        if most is not None and most < least:
            return
        if least == 0:
            yield []
        if max(least, most or 0) <= _MAX_COUNT:
            if most != 0:
                yield [f"{item}{{{max(least, 1)},{most or ''}}}"]
            return
        block = self.repeat(item, _MAX_COUNT, _MAX_COUNT)
        blocks, rest = divmod(least or most or 0, _MAX_COUNT)
        if least:
            more = self.repeat(item, 0, None if most is None else most - least)
            yield [self.repeat(block, blocks, blocks), self.repeat(item, rest, rest), more]
        else:
            yield [self.repeat(block, 0, blocks - 1), self.repeat(item, 0, _MAX_COUNT - 1)]
            yield [self.repeat(block, blocks, blocks), self.repeat(item, 0, rest)]

    def build(self) -> dict[str, list[Symbols]]:
        """Return the rules that can match, without the alternatives in which a generation would get stuck."""
        while self._unbuilt:
            name, build, arguments = self._unbuilt.popleft()
            self._rules[name] = list(build(*arguments))

        usable: defaultdict[str, list[Symbols]] = defaultdict(list)
        waiting = defaultdict(list)  # a rule -> the alternatives that wait for it to be found usable
        to_check = [(name, symbols) for name, alternatives in self._rules.items() for symbols in alternatives]
        while to_check:
            name, symbols = to_check.pop()
            missing = [other for other in self._references(symbols) if other not in usable]
            if missing:
                waiting[missing[0]].append((name, symbols))
            else:
                usable[name].append(symbols)
                to_check += waiting.pop(name, [])
        return dict(usable)

    def _references(self, symbols: Symbols) -> list[str]:
        names = (symbol.partition("{")[0] for symbol in symbols)
        return [name for name in names if name in self._rules]


def gbnf(root: str, rules: dict[str, list[Symbols]]) -> str:
    lines = [f"root ::= {root}\n"]
    for name, alternatives in rules.items():
        lines.append(f"{name} ::= " + " | ".join(" ".join(symbols) or '""' for symbols in alternatives) + "\n")
    return "".join(lines)
