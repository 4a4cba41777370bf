"""What the excess-optimism study says of its means is what its simulations do."""

from pathlib import Path

import numpy as np
import pytest

from sure_dist.inputs.files import Files
from sure_dist.numerics.sampling import Noise
from sure_dist.studies.catalogue import load_study
from sure_dist.studies.caveats import caveats_of
from tests.simulate import make_cell, simulate

PLAIN = ["shrinkage", "james_stein", "least_squares", "soft_threshold", "garrote", "hard_threshold", "nested_subsets"]
DESIGN = {"design": "orthogonal", "p": 4}


def marked(caveat, folder=".", **given):
    """The variables that have ``caveat`` in one cell."""
    study = load_study("excess_optimism", Files(Path(folder)))
    cell = make_cell(study, **{"n": 8} | ({} if "signal_file" in given else {"signal": "constant"}) | given)
    cell |= study.implied(cell)
    known = caveats_of(study.name).known(lambda name: np.array([cell.get(name)], dtype=object))
    return {name for found, cells in known for name in cells if found.name == caveat and cells[name].item()}


@pytest.mark.parametrize("design", [{}, DESIGN])
@pytest.mark.parametrize("family", [*PLAIN, "ridge", "nearest_neighbors"])
def test_whatever_grows_as_the_square_of_an_outlier_has_no_standard_error(monkeypatch, family, design):
    cell = {"family": family, "n": 8, "signal": "constant", "amplitude": 1, "noise": "student_t"} | design
    draw, outlier = Noise.draw, 1e5

    def with_outlier(noise, key, replications, *rest):
        values = draw(noise, key, replications, *rest)
        if not noise.gaussian and len(replications) == 7:  # The replications, and no pilot sample.
            values[:, 0] += outlier * (-1) ** np.arange(7)
        return values

    monkeypatch.setattr(Noise, "draw", with_outlier)
    values = simulate(7, noise_df=4, bootstrap_draws=8, **cell)
    quadratic = {name for name in values if abs(values[name]).max() > outlier**1.5} - {"tuning"}
    withheld = marked("infinite_variance", noise_df=4, **cell) & values.keys()
    assert "loss" in quadratic
    assert quadratic <= withheld
    # The others that are withheld depend on the oracle, or on the test data, which here share the outlier.
    on_the_oracle = {"loss_oracle", "edf_fixed", "edf", "df", "excess_optimism", "excess_risk", "df_shortfall"}
    assert withheld - quadratic <= on_the_oracle | {"test_error", "edf_observed"}
    assert not marked("infinite_variance", noise_df=4.1, **cell)


@pytest.mark.parametrize("n", [2, 3])
@pytest.mark.parametrize("family", [*PLAIN, "ridge", "heteroskedastic_shrinkage", "nearest_neighbors"])
def test_tuning_has_no_mean_just_where_it_can_be_infinite(family, n):
    can = np.isinf(simulate(200, family=family, n=n, signal="zero")["tuning"]).any()
    assert marked("infinite_mean", family=family, n=n) == ({"tuning"} if can else set())


@pytest.mark.parametrize(
    ("domain", "unbounded"),
    [
        ("s_range = (0, np.inf)", True),
        ("s_range = (0, 5)", False),
        ("s_grid = [1, np.inf]", True),
        ("def __init__(self, n): self.s_grid = range(n)", False),
        ("def __init__(self, n): self.s_range = (-np.inf, n)", True),
    ],
)
def test_a_users_tuning_has_no_mean_if_its_domain_is_unbounded(tmp_path, domain, unbounded):
    methods = "def estimate(self, y, s): ...\n def df(self, y, s): ..."
    (tmp_path / "mine.py").write_text(f"import numpy as np\nclass Mine:\n {domain}\n {methods}\n")
    assert bool(marked("infinite_mean", tmp_path, family="mine.py:Mine")) == unbounded
    assert "edf_stein" in marked("stein_jumps", tmp_path, family="mine.py:Mine")


@pytest.mark.parametrize(
    ("cell", "biased"),
    [
        ({"family": "shrinkage"}, False),
        ({"family": "shrinkage", "noise": "laplace"}, True),
        ({"family": "least_squares", "noise": "laplace"}, False),
        ({"family": "ridge"} | DESIGN, False),
        ({"family": "ridge", "condition": 100} | DESIGN, True),
        ({"family": "heteroskedastic_shrinkage"}, False),
        ({"family": "heteroskedastic_shrinkage", "sigma_ratio": 100}, True),
    ],
)
def test_stein_is_marked_just_where_it_is_biased(cell, biased):
    values = simulate(40_000, n=8, signal="zero", **cell)
    gaps = values["edf"] - values["edf_stein"]
    assert (abs(gaps.mean()) > 4 * gaps.std() / np.sqrt(len(gaps))) == biased
    found = marked("stein_jumps", **cell) | marked("stein_noise", **cell)
    assert found == ({"edf_stein", "df_stein", "error_stein"} if biased else set())


@pytest.mark.parametrize(("design", "none"), [({}, True), (DESIGN | {"p": 8}, True), (DESIGN, False)])
def test_the_residual_bootstrap_is_marked_where_there_are_no_residuals(design, none):
    cell = {"family": "shrinkage", "bootstrap_draws": 10} | design
    assert ("edf_bootstrap" in marked("no_residuals", bootstrap="residual", **cell)) == none
    assert not marked("no_residuals", bootstrap="parametric", **cell)


@pytest.mark.parametrize(("p", "none"), [(7, False), (8, True), (12, True)])
def test_so_it_is_where_only_a_file_tells_the_columns(tmp_path, p, none):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(8, p)))
    np.save(tmp_path / "beta.npy", np.ones(p))
    cell = {"family": "ridge", "bootstrap_draws": 10, "bootstrap": "residual"}
    for given in ({"design_file": "x.npy"}, {"design": "gaussian", "signal_file": "beta.npy"}):
        assert ("edf_bootstrap" in marked("no_residuals", tmp_path, **cell, **given)) == none
