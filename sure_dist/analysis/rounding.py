"""Print a mean to the digits that its standard error supports."""

import math


def rounded(mean: float, se: float, *others: float) -> list[str]:
    """``mean``, ``se`` and any ``others``, all to the place of the second significant digit of ``se``.

    With no standard error to go by, they get six significant digits, or up to 15 if large. NaN is an empty text,
    and so is the error of a quantile that is surely infinite.
    """
    if not 0 < se < math.inf:
        return [_plain(value) for value in (mean, math.nan if math.isinf(mean) and se == 0 else se, *others)]
    place = int(f"{se:.1e}".partition("e")[2]) - 1
    # Nearly every number needs only a format, which is several times as quick as ``_at_place``.
    format_limit = 10.0 ** (15 + place) if -12 <= place <= 0 else 0
    form = f"z.{-place}f"
    return [format(x, form) if abs(x) < format_limit else _at_place(x, place) for x in (mean, se, *others)]


def _plain(value: float) -> str:
    if 1e5 <= abs(value) < 1e15:
        return f"{round(value, 1):.15g}"
    return "" if math.isnan(value) else f"{value + 0.0:.6g}"


def _at_place(value: float, place: int) -> str:
    """``value`` to the nearest 10^place, with an exponent if that is very large or small."""
    if not math.isfinite(value):
        return _plain(value)
    exponent = math.floor(math.log10(abs(value))) if value else place
    place = max(place, exponent - 15)  # A float has no more digits than that.
    if -12 <= place <= 6:
        return f"{round(value, -place) + 0.0:.{max(0, -place)}f}"
    if exponent < place:
        value, exponent = round(value, -place), place
    return f"{value:.{exponent - place}e}" if value else "0"
