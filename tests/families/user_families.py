"""Set up and watch the families in tests/plugins/families.py."""

from pathlib import Path

from sure_dist.families.base import Problem
from sure_dist.families.user.family import UserFamily
from sure_dist.inputs.files import Files
from sure_dist.plugins.loading import load_plugin
from tests.simulate import simulate

ROOT = Path(__file__).parents[2]


def mine(name, replications, **given):
    return simulate(replications, family=f"tests/plugins/families.py:{name}", folder=ROOT, **given)


def family(name, mean, sigma=1.0):
    plugin = load_plugin(Files(ROOT), f"tests/plugins/families.py:{name}")
    return UserFamily(Problem(len(mean), sigma), plugin, lambda: mean)


def rows_given(monkeypatch, tuner, name):
    """A list that grows by the number of rows in each call of one of the user's methods."""
    rows, method = [], getattr(tuner.code.instance, name)
    monkeypatch.setattr(tuner.code.instance, name, lambda y, s: rows.append(len(y)) or method(y, s))
    return rows


def sure(y, fit):
    return ((y - fit.estimate) ** 2).sum(axis=1) + 2 * fit.df
