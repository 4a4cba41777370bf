"""Run a study in this process, with no engine or store, and judge Monte Carlo means."""

from pathlib import Path

import numpy as np

from sure_dist.inputs.files import Files
from sure_dist.studies.catalogue import load_study
from sure_dist.studies.parameters import REQUIRED


def make_cell(study, **given):
    defaults = {name: p.default for name, p in study.parameters.items() if p.default is not REQUIRED}
    cell = defaults | {name: study.parameter(name).convert(value) for name, value in given.items()}
    study.check(cell)
    return cell


def simulate(replications, study="excess_optimism", seed=0, start=0, folder=".", **given):
    """The variables of one cell, as a dict of arrays."""
    loaded = load_study(study, Files(Path(folder)))
    block = loaded.simulation(make_cell(loaded, **given), seed)(start, start + replications)
    assert not block.failures, block.failures
    return block.values


def theory(study="excess_optimism", folder=".", **given):
    loaded = load_study(study, Files(Path(folder)))
    return loaded.theory(make_cell(loaded, **given))


def assert_mean(values, target, *, sees, target_se=0.0):
    """The mean is within 4 standard errors of the target, and an error of size ``sees`` would be further off."""
    se = np.hypot(np.std(values, ddof=1) / np.sqrt(len(values)), target_se)
    assert 4 * se < sees, f"too few replications to see an error of {sees}: se is {se}"
    assert abs(np.mean(values) - target) <= 4 * se, f"mean {np.mean(values)}, target {target}, se {se}"
