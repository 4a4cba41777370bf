import io
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.text import Text
from scipy import stats

from sure_dist import InputError, compare, figures, plot, quantiles, summarize
from sure_dist.analysis.figures.roles import assign
from tests.analysis.datasets import noise, results
from tests.stores import run, small_job


def words(figure):
    return [text.get_text() for text in figure.findobj(Text) if text.get_text()]


def points(axes):
    """For each series, x, y and half the length of its bars."""
    return [
        (*bars.lines[0].get_xydata().T, np.ptp(bars.lines[2][0].get_segments(), axis=1)[:, 1] / 2)
        for bars in axes.containers
    ]


def has_line(axes, y):
    return any(np.shape(line.get_ydata()) == np.shape(y) and np.allclose(line.get_ydata(), y) for line in axes.lines)


def test_a_sweep_has_numbers_across_methods_in_colour_and_theory_as_lines():
    axes = {"signal": ["u", "v"], "n": [1000, 10, 100], "method": ["a", "b"]}
    data = noise(axes, exact={"x": list(range(12))}, bound={"x": [20] * 12}, data_parameters=["signal", "n"])
    left, right = (figure := plot(data)).axes
    assert (left.get_xscale(), left.get_xlabel(), right.get_title()) == ("log", "n", "signal = v")
    values = data["x"].sel({"signal": "v", "method": "b"}).sortby("n").values
    np.testing.assert_allclose(points(right)[1], [[10, 100, 1000], values.mean(1), stats.sem(values, 1)])
    assert has_line(right, [9, 11, 7])
    assert has_line(right, [20] * 3)
    assert words(figure.legends[0]) == ["method = a", "method = b", "exact", "upper bound"]
    chosen = plot(data, "x", x="signal", color="n", where={"method": "a"})
    assert [axes.get_xlabel() for axes in chosen.axes] == ["signal"]


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        ([10, 20, 40, 79, 158], "log"),
        ([0, 0.01, 0.1, 1], "symlog"),
        (list(range(1, 100)), "linear"),
        ([-100, 1, 10, 100], "linear"),
        ([1, 2, 4], "linear"),
        ([0, 1, 2, 4, 6, 8, 12, 14, 16], "linear"),
    ],
)
def test_the_axis_is_logarithmic_where_its_values_are(values, scale):
    assert plot(noise({"t": values})).axes[0].get_xscale() == scale


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(st.sampled_from([1, 2, 3, 5, 9, 30]), st.booleans()), max_size=4), st.sampled_from([0.02, 1]))
def test_any_sweep_is_drawn_whole_or_the_part_is_stated(sizes, density):
    axes = {f"a{i}": list(map(int if numeric else str, range(size))) for i, (size, numeric) in enumerate(sizes)}
    summary = results({"x": [0]}, axes).isel(replication=0)
    mask = np.asarray(np.random.default_rng(0).random(summary["x"].shape) < density)
    mask.flat[-1] = True
    roles = assign(summary, mask)
    drawn = sum(mask[roles.index(panel | series)].sum() for panel in roles.panels for series in roles.series)
    assert drawn > 0
    assert len(roles.panels) <= 24
    assert len(roles.series) <= 8
    assert f"Shown: {drawn:,} of {mask.sum():,} cells" in roles.part if drawn < mask.sum() else not roles.part


def test_two_numbers_are_named_and_no_line_joins_them():
    (axes,) = plot(noise({"p": [20, 200]}, exact={"x": [0, 1]}, bound={"x": [2, 3]})).axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["20", "200"]
    assert all(np.ptp(line.get_ydata()) == 0 for line in axes.lines if line.get_linestyle() != "None")


def test_a_lone_exact_value_and_a_lone_bound_are_drawn_as_the_legend_has_them():
    figure = plot(noise({"n": [1, 10, 100]}, exact={"x": [None, 0.1, None]}, bound={"x": [None, 0.3, None]}))
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    (axes,) = figure.axes
    for stroke, sample, height in zip(axes.lines[:2], figure.legends[0].get_lines(), [0.1, 0.3], strict=True):
        assert stroke._unscaled_dash_pattern == sample._unscaled_dash_pattern
        ends = (stroke.get_transform() - axes.transData).transform(stroke.get_xydata())
        np.testing.assert_allclose(stats.gmean(ends), [10, height])
    assert axes.containers[0].lines[0].get_linestyle() == "-"  # No exact line joins the estimates, so their own does.


@pytest.mark.parametrize("name", ["edf", "optimism"])
def test_a_loose_bound_does_not_flatten_the_estimates(name):
    values = dict.fromkeys(["edf", "df", "test_error"], np.array([[1.0] * 2, [1.5] * 2, [2.0] * 2]))
    data = results(values, {"n": [1, 2, 3]}, bound={"edf": [2, 4, 1000]}).assign_attrs(study="excess_optimism")
    axes = figures(data)[name].axes[0]
    assert has_line(axes, [2, 4, 1000])
    assert 4 < axes.get_ylim()[1] < 5


def test_every_panel_of_the_papers_figure_has_its_bound_and_zero_in_view():
    values = dict.fromkeys(["edf", "df", "test_error"], np.array([1.0, 1.01]))
    data = results(values, {"signal": ["u", "v"], "n": [1, 2, 3]}, bound={"edf": [2] * 6})
    for axes in figures(data.assign_attrs(study="excess_optimism"))["optimism"].axes[::3]:
        assert axes.get_ylim()[0] < 0 < 2 < axes.get_ylim()[1]


def test_infinite_values_stand_above_the_scale_and_zeros_do_not_flatten_the_rest():
    means = np.array([[math.inf, 60, 1, 0.1, 0.05], [0] * 5])[..., None]
    figure = plot(results({"x": means}, {"family": ["a", "b"], "t": [1, 2, 3, 4, 5]}))
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    (axes,) = figure.axes
    to_panel = axes.transAxes.inverted()
    heights = (axes.transData + to_panel).transform([(1, y) for y in (0, 0.05, 0.1, 1, 60)])[:, 1]
    assert (np.diff([0, *heights, 1]) > 0.03).all()
    assert heights[0] < 0.1
    (infinite,) = (line for line in axes.lines if not line.get_clip_on() and line.get_marker() == "o")
    assert (infinite.get_transform() + to_panel).transform(infinite.get_xydata())[0, 1] > 1
    low, high = plot(results({"x": [[1], [2], [math.inf]]}, {"t": [1, 2, 3]})).axes[0].get_xlim()
    assert low < 1 < 3 < high


@pytest.mark.parametrize(("error", "shared"), [(0.01, False), (1, True)])
def test_a_panel_gets_its_own_scale_if_one_for_all_would_hide_more_than_noise(error, shared):
    means = np.array([[4, 5, 6], [10, 50, 90], [10, 50, 100]])[..., None]
    data = results({"x": means + np.array([-error, error])}, {"m": list("abc"), "t": [1, 2, 3]}).expand_dims(k=[1])
    first, _, last = plot(data, color="k").axes
    assert (first.get_ylim() == last.get_ylim()) == shared


def test_q_error_sets_the_bootstrap_beside_the_truth(tmp_path, client):
    sweep = {"distribution": "bernoulli", "measure": ["deviance", "squared"], "signal": "zero", "p": 2}
    job = {"study": "q_error", "replications": 20, "sweep": sweep | {"n": [20, 30, 40], "bootstrap_draws": 4}}
    data = run(job, tmp_path / "s.zarr", client)
    figure = figures(data)["optimism_squared"]
    assert words(figure.legends[0]) == ["Monte Carlo", "bootstrap", "observed", "naive"]
    for axes, truth in zip(figure.axes, ["excess_optimism", "optimism", "excess_optimism_fixed"], strict=True):
        for (_, drawn, _), name in zip(points(axes)[:2], [truth, f"{truth}_bootstrap"], strict=True):
            np.testing.assert_allclose(drawn, data[name].sel(measure="squared").mean("replication"))


def test_a_long_label_stays_inside_its_figure():
    data = noise({"n": [1, 2, 3], "m": list("abc"), "family": ["shrinkage", "james_stein"]}, names=["excess_optimism"])
    figure = plot(compare(data, "family=james_stein"), color="family")
    figure.draw_without_rendering()
    box = figure.axes[0].yaxis.label.get_window_extent()
    assert 0 <= box.y0 < box.y1 <= figure.bbox.height


def test_the_main_quantities_are_drawn_first():
    assert list(figures(noise({"n": [1, 2, 3]}, names="abc", headline=["c"]))) == list("cab")


def test_a_figure_of_a_part_says_so():
    figure = plot(noise({"n": list(range(50)), "m": list(range(20))}, 3))
    assert figure.get_suptitle().startswith("Shown: 400 of 1,000 cells, with m = 0, 3,")


def test_users_names_are_never_read_as_mathematics():
    broken = r"$\frac$"
    figure = plot(
        noise({f"_{broken}": ["_a", broken], broken: ["$$", broken, r"\$"], "$^$": ["$_$", "b"]}, names=["$^$."])
    )
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    assert [label[:1] for label in words(figure.legends[0])] == ["_", "_"]


@pytest.mark.parametrize(
    "row", [[math.inf, 1], [math.nan] * 2, [0, 0], [1e308, 1.1e308], [1e-320, 0], [1, 1 + 2e-16], [3]]
)
@pytest.mark.parametrize("axes", [{}, {"t": [1.0, math.inf]}, {"t": [1, 2, 3]}])
def test_degenerate_values_are_drawn(row, axes):
    for figure in figures(results({"x": row}, axes)).values():
        figure.savefig(io.BytesIO(), format="png", dpi=20)
        assert any("infinite" in text or text == "∞" for text in words(figure)) == (math.inf in row)


def test_comparisons_and_quantiles_are_plotted_too():
    data = noise({"n": [1, 2, 3], "m": ["a", "b"]}, 101, ("x", "y"))
    axes = plot(compare(data, "m=a"), "x").axes[0]
    np.testing.assert_allclose(points(axes)[0][1], data["x"].diff("m").mean("replication")[:, 0])
    axes = plot(quantiles(data.sel(m="a"), 0.5), "y").axes[0]
    assert axes.get_ylabel() == "median of y"
    np.testing.assert_equal(points(axes)[0][1], np.median(data["y"].sel(m="a"), 1))
    assert plot(quantiles(data), "y").axes[0].get_xlabel() == "n"
    assert plot(quantiles(data)["y"].sel(quantile=0.25)).axes[0].get_ylabel() == "0.25 quantile of y"
    with pytest.raises(InputError, match="one of x, y"):
        plot(data)


@pytest.mark.parametrize("draw", [plot, figures])
def test_an_empty_selection_is_refused(draw):
    with pytest.raises(InputError, match="holds no cell"):
        draw(noise({"n": [1, 2]}).isel(n=[]))


def test_the_papers_figures_have_a_row_for_each_signal_and_three_columns(tmp_path, client):
    sizes = [10, 50, 250]
    data = run(small_job(signal=["zero", "weak_sparsity"], n=sizes), tmp_path / "s.zarr", client)
    found = figures(data)
    assert list(found) == ["optimism_shrinkage", "optimism_james_stein", "edf", "loss", "excess_risk", "tuning"]
    cell = summarize(data).sel(family="shrinkage", signal="weak_sparsity")
    columns = [
        (["edf", "edf_stein", "edf_bootstrap", "edf_observed"], 1),
        (["df", "df_stein", "df_bootstrap", "df_naive", "df_bootstrap_naive"], 1),
        (["test_error", "error_stein", "error_bootstrap", "sure_min"], np.array(sizes)),
    ]
    for axes, (names, divisor) in zip(found["optimism_shrinkage"].axes[3:], columns, strict=True):
        assert axes.get_xscale() == "log"
        for (_, *drawn), name in zip(points(axes), names, strict=True):
            np.testing.assert_allclose(drawn, cell[name].sel(statistic=["mean", "se"]).values.T / divisor)
        assert has_line(axes, cell[names[0]].sel(statistic="exact").values / divisor)
    assert "optimism" in figures(data, where=["n=10", "signal=zero"])
    assert "optimism" in figures(data.isel(family=0, n=0, signal=0))


@pytest.mark.parametrize("theta", [0.3, [0.3], [0, 0.3]])
def test_thresholding_shows_the_simulated_law_beside_the_exact_one(tmp_path, client, theta):
    sweep = {"rule": ["hard", "soft"], "variance": "known", "n": 100, "sigma": 2, "xi": 1.5, "eta": 0.1, "theta": theta}
    data = run({"study": "thresholding", "seed": 1, "replications": 20000, "sweep": sweep}, tmp_path / "s.zarr", client)
    found = figures(data)
    atom_axes = found["law"].axes[-1]  # Soft, where θ and the threshold are both one standard error.
    (axes,) = set(atom_axes.get_shared_x_axes().get_siblings(atom_axes)) - {atom_axes}
    mass = 0.5 - stats.norm.cdf(-2)
    _, exact, simulated = (line.get_xydata()[-1] for line in atom_axes.lines)
    np.testing.assert_allclose(exact, [-1, mass])
    assert simulated[1] == np.mean(data["deleted"].sel(rule="soft").values.reshape(-1, 20000)[-1])

    (x, normal), (_, density) = (line.get_xydata().T for line in axes.lines)
    np.testing.assert_allclose(normal, stats.norm.pdf(x))
    np.testing.assert_allclose(density, stats.norm.pdf(x + np.sign(x + 1)))
    heights, edges, _ = axes.patches[0].get_data()
    assert heights @ np.diff(edges) + simulated[1] == pytest.approx(1, abs=0.002)

    risk = found["scaled_risk"].axes[0]
    for (thetas, values, errors), curve in zip(
        points(risk), [line for line in risk.lines if len(line.get_xdata()) > 99], strict=True
    ):
        assert (abs(values - np.interp(thetas, *curve.get_xydata().T)) < 4 * errors).all()
        assert errors.max() < 0.02
    assert points(found["deletion_probability"].axes[0])[0][1][-1] == pytest.approx(simulated[1])
