"""The values of ``{ lin_space = [a, b], count = k }`` and ``{ log_space = [a, b], count = k }``."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from sure_dist.errors import InputError
from sure_dist.studies.parameters import Parameter, number, whole


def expand_range(table: Mapping[str, Any], integer: bool, most: int) -> list[Any]:
    """Both ends are included. Values are those that a user would type: 0.3, not 0.30000000000000004."""
    kind = "log_space" if "log_space" in table else "lin_space"
    ends = table[kind]
    if table.keys() != {kind, "count"} or not isinstance(ends, list) or len(ends) != 2:
        raise InputError(f"Write a range as {{ {kind} = [first, last], count = 10 }}.")
    try:
        count = Parameter(whole(1, most), "").convert(table["count"])
    except InputError:
        raise InputError(f"count must be a whole number from 1 to the limit of {most:,} cells.") from None
    first, last = map(Parameter(number(), "").convert, ends)
    if count == 1 and first != last:
        raise InputError("A range with two different ends needs a count of 2 or more.")
    shares = [Fraction(i, count - 1) for i in range(1, count - 1)]
    if kind == "lin_space":
        low, high = Fraction(repr(first)), Fraction(repr(last))
        inner = [float(low + share * (high - low)) for share in shares]
    elif min(first, last) <= 0:
        raise InputError("Both ends of a log_space must be above 0. They are the values, not their exponents.")
    else:
        inner = [float(f"{math.exp((1 - s) * math.log(first) + s * math.log(last)):.13g}") for s in shares]
    values = [first, *inner, last][:count]
    if not integer:
        return values
    if len({math.floor(value + 0.5) for value in values}) < count:
        raise InputError("Rounding to whole numbers repeats a value. Lower the count, or list the values.")
    return [math.floor(value + 0.5) for value in values]
