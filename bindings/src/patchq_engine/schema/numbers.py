"""The rules for a number within bounds, digit by digit."""

import math
from collections.abc import Iterator
from fractions import Fraction

from patchq_engine.schema.document import Demands
from patchq_engine.schema.grammar import Grammar, Symbols

_DIGITS = 16  # of an integer, on a side that has no bound
_DECIMALS = 20
_MAX_DIVISOR = 1000  # each remainder takes a rule for each digit


def fits(demands: Demands, value: float) -> bool:
    low, is_low_excluded = demands.bound("minimum")
    high, is_high_excluded = demands.bound("maximum")
    if (value == low and is_low_excluded) or (value == high and is_high_excluded):
        return False
    divisor = _divisor(demands)
    return low <= value <= high and (divisor is None or value % divisor == 0)


def integers(grammar: Grammar, demands: Demands) -> list[Symbols]:
    low, is_low_excluded = demands.bound("minimum")
    high, is_high_excluded = demands.bound("maximum")
    divisor = _divisor(demands) or 1
    if low == -math.inf and high == math.inf and divisor == 1:
        return [[_any_integer(grammar)]]  # each length is otherwise a rule of its own, which a sampler must try
    widest = max((len(str(int(abs(bound)))) + 1 for bound in (low, high) if abs(bound) != math.inf), default=0)
    limit = 10 ** max(_DIGITS, widest) - 1
    low = max(low, -limit)
    high = min(high, limit)
    if is_low_excluded:
        first = math.floor(low) + 1
    else:
        first = math.ceil(low)
    if is_high_excluded:
        last = math.ceil(high) - 1
    else:
        last = math.floor(high)
    return _between(grammar, first, last, 0, divisor)


def fractions(grammar: Grammar, demands: Demands) -> list[Symbols]:
    """Numbers with a decimal point or an exponent. Between bounds they have no exponent."""
    if _divisor(demands):
        return []
    low, is_low_excluded = demands.bound("minimum")
    high, is_high_excluded = demands.bound("maximum")
    if low == -math.inf and high == math.inf:
        decimals = ['"."', f"[0-9]{{1,{_DECIMALS}}}"]
        exponent = ["[eE]", "[-+]?", "[0-2]?", "[0-9]{1,2}"]
        return [[_any_integer(grammar), grammar.choice(decimals, exponent, decimals + exponent)]]
    # A reader rounds the digits to a float. So bounds must be floats, and an excluded one gives way to its neighbour.
    limit = 2**53
    if low > limit or high < -limit:
        return []
    low = float(max(low, -limit))
    high = float(min(high, limit))
    if is_low_excluded:
        low = math.nextafter(low, math.inf)
    if is_high_excluded:
        high = math.nextafter(high, -math.inf)
    first = math.ceil(Fraction(repr(low)) * 10**_DECIMALS)
    last = math.floor(Fraction(repr(high)) * 10**_DECIMALS)
    return _between(grammar, first, last, _DECIMALS, 1)


def _any_integer(grammar: Grammar) -> str:
    return grammar.choice(['"-"?', grammar.choice(['"0"'], ["[1-9]", f"[0-9]{{0,{_DIGITS - 1}}}"])])


def _divisor(demands: Demands) -> int | None:
    """Return what every multipleOf divides, or None if there is none to enforce."""
    divisor = None
    for part in demands.having("multipleOf"):
        value = part.keywords["multipleOf"]
        if value == int(value) and math.lcm(divisor or 1, int(value)) <= _MAX_DIVISOR:
            divisor = math.lcm(divisor or 1, int(value))
        else:
            part.cannot_enforce("multipleOf", f", as it is no integer up to {_MAX_DIVISOR}")
    return divisor


def _between(grammar: Grammar, first: int, last: int, decimals: int, divisor: int) -> list[Symbols]:
    """Match the numbers from `first` to `last`, which are in units of the last decimal place."""

    def magnitudes(low: int, high: int) -> str:
        lengths = []
        width = decimals + 1  # one digit before the point, then two, and so on
        while low <= high:
            top = min(high, 10**width - 1)
            if low <= top:
                digits = grammar.rule(_digits, grammar, f"{low:0{width}}", f"{top:0{width}}", decimals, divisor, 0)
                lengths.append([digits])
            low = max(low, 10**width)
            width += 1
        return grammar.choice(*lengths)

    return [[magnitudes(max(first, 0), last)], ['"-"', magnitudes(max(-last, 1), -first)]]


def _digits(grammar: Grammar, low: str, high: str, decimals: int, divisor: int, remainder: int) -> Iterator[Symbols]:
    """The rest of a number, from `low` to `high`. The digits before it leave `remainder`."""
    n_left = len(low)
    if remainder == 0 and (n_left == 0 or (n_left < decimals and int(low) == 0)):
        yield []
    if n_left == 0:
        return
    digits_by_rest: dict[str, str] = {}
    for digit in "0123456789"[int(low[0]) : int(high[0]) + 1]:
        if digit == low[0]:
            rest_low = low[1:]
        else:
            rest_low = "0" * (n_left - 1)
        if digit == high[0]:
            rest_high = high[1:]
        else:
            rest_high = "9" * (n_left - 1)
        rest = grammar.rule(
            _digits, grammar, rest_low, rest_high, decimals, divisor, (remainder * 10 + int(digit)) % divisor
        )
        digits_by_rest[rest] = digits_by_rest.get(rest, "") + digit
    point = []
    if n_left == decimals:
        point = ['"."']
    for rest, digits in digits_by_rest.items():
        yield [*point, f"[{digits}]", rest]
