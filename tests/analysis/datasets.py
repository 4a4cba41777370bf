"""Results made by hand, in the form that a store gives them."""

import json

import numpy as np
import xarray as xr

from sure_dist.store.names import DONE, STATUS

AWKWARD = ["a_b", "_lead_", "50% & <b>#1</b>", "a|b", "=1+1", r"$\frac{x}$", "[x](y) *z* `c`", "~^{}\"'--", "σ² é 漢"]

TROUBLED = """
def simulate(rng, n, method="a"):
    x = rng.normal()
    if method == "_b" and x > 1:
        raise ValueError("<script>alert(1)</script> $x$")
    return {"_x$y$ <i>": x / n + len(method), "=far": float("inf") if x < -1 else x}
"""


def results(variables, axes=None, status=DONE, **attributes):
    """Each variable broadcasts to the axes × replications."""
    axes = axes or {}
    shape = (*map(len, axes.values()), max(np.shape(values)[-1] for values in variables.values()))
    dimensions = (*axes, "replication")
    return xr.Dataset(
        {name: (dimensions, np.broadcast_to(values, shape).astype(float)) for name, values in variables.items()},
        axes | {STATUS: (dimensions, np.broadcast_to(status, shape).astype(np.int8))},
        {name: json.dumps(value) for name, value in (attributes | {"axes": axes}).items()},
    )


def noise(axes, replications=30, names=("x",), seed=0, **attributes):
    rng = np.random.default_rng(seed)
    shape = (*map(len, axes.values()), replications)
    return results({name: rng.normal(size=shape) for name in names}, axes, **attributes)


def read(summary, quantity="x", **cell):
    """One cell's statistics by name."""
    values = summary[quantity].sel(cell)
    return dict(zip(values["statistic"].values.tolist(), values.values.tolist(), strict=True))


def troubled_job(folder):
    """A user's study with awkward names, infinite values and failures."""
    (folder / "troubled.py").write_text(TROUBLED)
    sweep = {"method": ["a", "_b", "<img src=x>$"], "n": [1, 10, 100]}
    return {
        "study": f"{folder}/troubled.py:simulate",
        "replications": 40,
        "seed": 1,
        "methods": ["method"],
        "sweep": sweep,
    }
