"""Plots through HTTP, against numbers worked out here from the draws."""

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import expit

from ordfit.plots.kinds import KINDS
from tests.support.api import faults, problem
from tests.support.data import columns
from tests.support.plots import column, labels, texts, values
from tests.support.posteriors import draws, fetch, sampled

WINE = {
    "formula": "rating ~ temperature + contact + (1 | judge)",
    "levels": {"temperature": ["low", "high"]},
    "data": columns("wine"),
}
FOR_ANY_FIT = [kind for kind in KINDS if kind != "calibration"]  # which needs held-out rows
SHORT = {"seed": 1, "chains": 1, "draws": 10, "warmup": 30}


@pytest.fixture(scope="module")
def wine(http):
    return sampled(http, WINE)


@pytest.fixture(scope="module")
def posterior(http, wine):
    return draws(http, wine)


def spec(http, job, kind, **query):
    return fetch(http, job, f"plots/{kind}", format="json", **query).json()


def probabilities(posterior, eta):
    """(categories, draws)."""
    below = expit([posterior[f"threshold[{k}]"] - eta for k in range(1, 5)])
    return np.diff(below, axis=0, prepend=0, append=1)


@pytest.mark.parametrize("kind", FOR_ANY_FIT)
def test_every_kind_is_an_svg_by_default(http, wine, kind):
    response = fetch(http, wine, f"plots/{kind}")
    assert response.headers["content-type"] == "image/svg+xml"
    assert "default-src 'none'" in response.headers["content-security-policy"]
    assert spec(http, wine, kind)["title"]["text"][0] in " ".join(texts(response.content))


def test_a_plot_can_be_a_png(http, wine):
    response = fetch(http, wine, "plots/effects", format="png")
    assert response.headers["content-type"] == "image/png"
    assert response.content.startswith(b"\x89PNG") and int.from_bytes(response.content[16:20]) > 1000


def test_a_trace_keeps_each_chains_extremes_in_their_places(http, wine, posterior):
    name = "sd[judge,Intercept]"
    lines = values(spec(http, wine, "trace", parameters=name), "chain")
    for line, chain in zip(lines, posterior[name].reshape(4, -1), strict=True):
        assert line["value"] == pytest.approx(chain[np.array(line["draw"]) - 1], abs=1e-4)
        assert {chain.argmin() + 1, chain.argmax() + 1} <= set(line["draw"])


def test_a_histogram_counts_the_draws_and_marks_the_truth(http, wine, posterior):
    name = "b[contact=yes]"
    drawn = spec(http, wine, "histogram", truth=f"{name}=1.5")
    edges = [*column(drawn, "start"), column(drawn, "end")[-1]]
    assert labels(drawn, "panel") == [name] and column(drawn, "truth") == [1.5]
    assert column(drawn, "count") == np.histogram(posterior[name], edges)[0].tolist()
    assert sum(column(drawn, "count")) >= 0.998 * 4000


def test_intervals_are_quantiles_of_the_draws(http, wine, posterior):
    [row] = values(spec(http, wine, "intervals", parameters="b[temperature=high]"), "estimate")
    ends = [row[field] for field in ("lower", "lower_quartile", "upper_quartile", "upper")]
    assert ends == pytest.approx(np.quantile(posterior["b[temperature=high]"], [0.025, 0.25, 0.75, 0.975]))


def test_a_groupings_effects_are_named_and_ranked(http, wine, posterior):
    drawn = spec(http, wine, "intervals", group="judge")
    means = [posterior[f"r[judge={judge},Intercept]"].mean() for judge in labels(drawn, "level")]
    assert column(drawn, "estimate") == pytest.approx(means, abs=1e-5)
    assert len(means) == 9 and means == sorted(means, reverse=True)


def test_effects_and_ridges_are_the_draws_probabilities(http, wine, posterior):
    expected = probabilities(posterior, posterior["b[temperature=high]"] + posterior["b[contact=yes]"])
    asked = {"by": "contact", "groups": "zero"}
    effects = spec(http, wine, "effects", along="temperature", **asked)
    assert column(effects, "estimate", panel=1, along=1) == pytest.approx(expected.mean(axis=1))
    assert column(effects, "upper", panel=1, along=1) == pytest.approx(np.quantile(expected, 0.975, axis=1))
    ridge = spec(http, wine, "ridge", at="temperature=high", **asked)
    assert column(ridge, "mean", panel=1) == pytest.approx(expected.mean(axis=1))
    for category, chances in enumerate(expected):
        x, top = (np.array(column(ridge, f, panel=1, category=category)) for f in ("probability", "top"))
        centre = np.trapezoid(x * (category - top), x) / np.trapezoid(category - top, x)
        assert centre == pytest.approx(chances.mean(), abs=0.05 * chances.std())


def test_the_latent_density_is_cut_at_the_mean_thresholds(http, wine, posterior):
    means = [posterior[f"threshold[{k}]"].mean() for k in range(1, 5)]
    assert column(spec(http, wine, "latent"), "threshold", row=1) == pytest.approx(means)


def test_the_check_and_pareto_k_show_what_their_own_paths_give(http, wine):
    check, drawn = fetch(http, wine, "check", by="contact").json(), spec(http, wine, "check", by="contact")
    for field in ("observed", "estimate", "lower", "upper"):
        assert column(drawn, field, panel=1) == check["items"][1][field]
    rows = fetch(http, wine, "loo").json()["items"]
    assert column(spec(http, wine, "pareto_k"), "k") == pytest.approx([row["pareto_k"] for row in rows])


def test_energy_has_two_whole_distributions_for_each_chain(http, wine):
    drawn = spec(http, wine, "energy")
    for chain, ebfmi in enumerate(wine["result"]["diagnostics"]["ebfmi"]):
        variances = []
        for series in (0, 1):
            edges, shares = (column(drawn, f, panel=chain, series=series) for f in ("energy", "share"))
            assert sum(shares[:-1]) == pytest.approx(1)
            variances.append(np.cov(edges[:-1], aweights=shares[:-1], bias=True))
        assert variances[1] / variances[0] == pytest.approx(ebfmi, rel=0.1)


def test_a_prior_is_called_a_prior(http):
    body = WINE | {"formula": "rating ~ 1", "levels": {}, "prior_only": True}
    job = sampled(http, body | {"priors": {"threshold": "dirichlet(1)"}})
    ridge = spec(http, job, "ridge")
    assert ridge["description"].startswith("Prior probability")
    assert column(ridge, "mean") == pytest.approx([0.2] * 5, abs=0.02)
    # Each probability is Beta(1, 4). A concentration of 0.7 or 1.5 would move its distribution by over 0.07.
    for category in range(5):
        x, top = (np.array(column(ridge, field, category=category)) for field in ("probability", "top"))
        area = integrate.cumulative_trapezoid(category - top, x, initial=0)
        assert area / area[-1] == pytest.approx(stats.beta.cdf(x, 1, 4), abs=0.05)
    assert "only the prior" in faults(http.get(f"/v1/jobs/{job['id']}/plots/pareto_k"))["/path/kind"]
    assert "This is the prior alone" in fetch(http, job, "report").text


def test_a_poor_fit_with_many_levels_has_every_plot_and_a_report_that_says_so(http):
    random = np.random.default_rng(1)
    data = {"y": random.integers(3, size=1800), "x": random.normal(size=1800), "g": np.arange(1800) % 300}
    data = {name: each.tolist() for name, each in data.items()}
    job = sampled(
        http, {"formula": "y ~ cs(x) + (1 + x | g)", "family": "sratio", "data": data, "sampler": SHORT}
    )
    assert all(texts(fetch(http, job, f"plots/{kind}").content) for kind in FOR_ANY_FIT)
    ranked = spec(http, job, "intervals", group="g")
    slopes = sorted(item["estimate"] for item in fetch(http, job, "groups").json()["items"][1::2])
    ranks = column(ranked, "rank", panel=1)
    assert ranks[0] == 1 and ranks[-1] == 300 and len(ranks) < 300
    assert column(ranked, "estimate", panel=1) == pytest.approx([slopes[rank - 1] for rank in ranks])
    worst = max(row["pareto_k"] or 0 for row in fetch(http, job, "loo").json()["items"])
    assert max(column(spec(http, job, "pareto_k"), "k")) >= worst
    assert "Do not rely on this fit" in fetch(http, job, "report").text
    assert (
        "600 parameters"
        in faults(http.get(f"/v1/jobs/{job['id']}/plots/trace?parameters=r"))["/query/parameters"]
    )


def test_a_bad_request_is_a_problem(http, wine):
    plots = f"/v1/jobs/{wine['id']}/plots"
    assert "pareto_k" in faults(http.get(f"{plots}/pie"))["/path/kind"]
    assert "png" in faults(http.get(f"{plots}/trace?format=gif"))["/query/format"]
    assert 'Did you mean "along"' in faults(http.get(f"{plots}/effects?alng=contact"))["/query/alng"]
    problem(http.get("/v1/jobs/nothing/plots/trace"), 404)
