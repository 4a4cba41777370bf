"""Floats for JSON, which has neither NaN nor infinity."""

import json
import math


def json_number(value: float) -> float | str | None:
    """NaN becomes null, and an infinity "Infinity" or "-Infinity", which Python, R and JavaScript read as numbers."""
    if math.isfinite(value):
        return value
    return None if math.isnan(value) else json.dumps(value)
