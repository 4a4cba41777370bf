"""Logarithm, exponential and circle in lanes, by their economised Taylor series, to a few units in the last place."""

import math

from sure_dist.numerics.jit import inline
from sure_dist.numerics.lanes import Lanes, floor, fma, maximum, polynomial, reinterpret


def _economised(series: list[float], terms: int, reach: float) -> tuple[float, ...]:
    """The first ``terms`` of a power series, adjusted to stand in for the others on [0, ``reach``] (Lanczos, 1938).

    Each higher term is cancelled by a multiple of the Chebyshev polynomial of its degree on that interval.
    """
    for n in reversed(range(terms, len(series))):
        multiple = series.pop()
        for k in reversed(range(n)):
            multiple *= -reach * (k + 1) * (2 * k + 1) / (2 * (n * n - k * k))
            series[k] -= multiple
    return tuple(series)


_ATANH = _economised([2 / (2 * k + 1) for k in range(12)], 7, 0.0295)
_EXP = tuple(1 / math.factorial(k) for k in range(13))
_SINE = _economised([(-1) ** k / math.factorial(2 * k + 1) for k in range(10)], 7, 0.617)
_COSINE = _economised([(-1) ** k / math.factorial(2 * k) for k in range(10)], 7, 0.617)
_LOG_2 = math.log(2)
ONE_BITS = 0x3FF0000000000000
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_MANTISSA = 2**52 - 1
_SHIFT = 2.0**52  # Adding this to a small whole number leaves that number in the low bits.
_SHIFT_BITS = 0x4330000000000000


@inline
def log(x: Lanes) -> Lanes:
    """The natural logarithm of positive, finite, normal numbers."""
    # x = 2^exponent * mantissa, with the mantissa between √½ and √2.
    bits = reinterpret(x) + (ONE_BITS - _ROOT_HALF_BITS)
    exponent = reinterpret((bits >> 52) | _SHIFT_BITS) - (_SHIFT + 1023)
    mantissa = reinterpret((bits & _MANTISSA) + _ROOT_HALF_BITS)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return fma(ratio, polynomial(ratio * ratio, _ATANH), exponent * _LOG_2)


@inline
def exp(x: Lanes) -> Lanes:
    """The exponential of ``x`` up to 709. Arguments below -708 count as -708."""
    x = maximum(x, -708.0)
    exponent = floor(fma(x, 1 / _LOG_2, 0.5))
    power = reinterpret(reinterpret(exponent + (_SHIFT + 1023)) << 52)
    return power * polynomial(fma(exponent, -_LOG_2, x), _EXP)


@inline
def cosine_and_sine(angle: Lanes) -> tuple[Lanes, Lanes]:
    """For angles between -π/4 and π/4."""
    square = angle * angle
    return polynomial(square, _COSINE), angle * polynomial(square, _SINE)
