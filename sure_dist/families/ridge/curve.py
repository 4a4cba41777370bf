"""SURE(s) = Σ y_i² w_i² + 2 Σ u_i and its turning points, where w_i = s/(e_i + s) and u_i = 1 - w_i.

The search works in t = log v, where v is the w of the greatest eigenvalue. So s = ∞ is the ordinary point t = 0.
With ρ = u/(1 - v), which lies between 0 and 1 and has the derivative -ρ(1 - ρ), the slope of SURE in t is 2(P - Q),
where P = Σ y²w²ρ and Q = Σ wρ. Write E_P and E_Q for means weighted by the terms of those sums, and h = log(P/Q). Then

    h′ = 3 E_P ρ - 2 E_Q ρ,        h″ = 9 Var_P ρ - 3 E_P ρ(1 - ρ) - 4 Var_Q ρ + 2 E_Q ρ(1 - ρ).

Likewise h‴ is a function of the first three moments of ρ under P, less one of those under Q. Over all distributions on
[0, 1], the first is at most 2.60 in size and the second 0.85. So h‴ is bounded whatever the data.
"""

from typing import NamedTuple

import numpy as np

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.elementary import exp
from sure_dist.numerics.lanes import WIDTH, Lanes, fma, load_part, maximum, select
from sure_dist.numerics.workspace import borrowing

MAX_THIRD_DERIVATIVE = 3.5
_FAR = 1e12  # Past this multiple of the greatest eigenvalue, s counts as infinite.


class Spectrum(NamedTuple):
    """Each node stands for its ``counts`` of the eigenvalues, and is ``gaps`` short of the ``greatest``."""

    nodes: Array
    counts: Array
    gaps: Array
    greatest: float


@borrowing
def measure(spectrum: Spectrum, weights: Array, start: int, v: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """SURE, h, h′ and h″ for one register of rows. h comes out nearer to zero than it is, by about h⁵/80."""
    # w is ``inverse`` times ``factor``, which is left out of the sums. A digit counts further factors ρ.
    error = df = p = p1 = p2 = q = q1 = q2 = select(True, 0.0, v)
    for node in range(len(spectrum.nodes)):
        inverse = 1.0 / fma(spectrum.gaps[node], v, spectrum.nodes[node])
        rho = spectrum.nodes[node] * inverse
        error_term = load_part(weights, start + node * WIDTH) * inverse * inverse
        df_term = spectrum.counts[node] * rho
        p_term, q_term = error_term * rho, df_term * inverse
        error, df, p, q = error + error_term, df + df_term, p + p_term, q + q_term
        p_term, q_term = p_term * rho, q_term * rho
        p1, p2, q1, q2 = p1 + p_term, fma(p_term, rho, p2), q1 + q_term, fma(q_term, rho, q2)
    factor, per_p, per_q = v * spectrum.greatest, 3.0 / maximum(p, 1e-300), 2.0 / q
    p, p1, p2, q1, q2 = p * factor, p1 * per_p, p2 * per_p, q1 * per_q, q2 * per_q
    tanh = (p - q) / (p + q)  # Of h/2.
    bend = fma(4.0, p2, -fma(p1, p1, p1)) - fma(3.0, q2, -fma(q1, q1, q1))
    return fma(error * factor, factor, 2.0 * (1.0 - v) * df), tanh * fma(tanh * tanh, 2 / 3, 2.0), p1 - q1, bend


@borrowing
def halley_step(h: Lanes, slope: Lanes, bend: Lanes) -> Lanes:
    """The step to a root at which h rises. Where none is in sight, it is a long one towards lower SURE."""
    slope = maximum(slope, 1e-9)
    return -h * slope / maximum(fma(-0.5 * h, bend, slope * slope), 0.5 * slope * slope)


@borrowing
def tuning_at(spectrum: Spectrum, t: Lanes) -> Lanes:
    """The s that belongs to t."""
    v = exp(t)
    return select(t < -1 / _FAR, spectrum.greatest * v / (1.0 - v), np.inf)
