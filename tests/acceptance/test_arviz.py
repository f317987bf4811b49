"""ArviZ's LOO, comparisons and predictive plots work on what `to_arviz` gives, and agree with ordfit."""

import arviz as az
import matplotlib
import numpy as np
import pytest

from ordfit.client import Client
from ordfit.errors import InvalidInput
from ordfit.limits import Limits
from ordfit.results.export.draws import DrawsOptions, plan_download
from tests.support import data
from tests.support.fits import by_ml

matplotlib.use("Agg")

SEVERITY = {"severity": ["normal", "mild", "severe"]}
SAMPLER = {"seed": 1, "chains": 2, "draws": 500}


@pytest.fixture(scope="module")
def client(http):
    with Client(str(http.base_url)) as client:
        yield client


def miners(client, formula, **options):
    job = client.submit(
        formula, data.frame("miners"), weights="n", levels=SEVERITY, sampler=SAMPLER, **options
    )
    return job.result(warn=False)


@pytest.fixture(scope="module")
def exposure(client):
    return miners(client, "severity ~ exposure")


def elpd(inference):
    loo = az.loo(inference)
    return loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo  # ArviZ 1 renamed it


def test_counts_become_observations_and_give_the_same_loo(client, exposure):
    rows, inference = data.frame("miners"), exposure.to_arviz()
    numbers = inference.constant_data["row_number"].values
    assert np.bincount(numbers - 1, minlength=len(rows)).tolist() == rows["n"].to_list()
    labels = inference.constant_data["label"].sel(category=inference.observed_data["y"])
    assert labels.values.tolist() == rows["severity"].gather(numbers - 1).to_list()
    assert elpd(inference) == pytest.approx(exposure.loo.elpd, abs=0.01)

    null = miners(client, "severity ~ 1")
    ranked = az.compare({"null": null.to_arviz(), "exposure": inference})
    assert list(ranked.index) == ["exposure", "null"]
    difference = client.compare(exposure, null).table()["se_diff"][1]
    assert ranked["dse"]["null"] == pytest.approx(difference, rel=0.05)


def test_replicates_follow_the_predictions_and_can_be_plotted(exposure):
    inference = exposure.to_arviz(thin=2)
    replicates = inference.posterior_predictive["y"].values
    assert replicates.shape == (2, 250, 360) == inference.log_likelihood["y"].shape
    assert inference.posterior["b"].values.ravel() == pytest.approx(
        exposure.draws()["b[exposure]"][::2].to_numpy()
    )
    shares = np.bincount(replicates.ravel())[1:] / replicates.size
    assert shares == pytest.approx(exposure.check()["estimate"].to_numpy(), abs=0.005)
    (az.plot_ppc if hasattr(az, "plot_ppc") else az.plot_ppc_rootogram)(inference)


def test_random_effects_enter_the_likelihood(client):
    wine = data.frame("wine")
    fit = client.submit("rating ~ temperature + (1 | judge)", wine, sampler=SAMPLER).result(warn=False)
    inference = fit.to_arviz("b", include=["log_likelihood"])
    assert "posterior_predictive" not in inference
    assert elpd(inference) == pytest.approx(fit.loo.elpd, abs=0.05)


def test_a_prior_has_replicates_and_no_likelihood(client):
    inference = miners(client, "severity ~ exposure", prior_only=True).to_arviz()
    assert "prior_predictive" in inference and "log_likelihood" not in inference


def test_the_limit_leaves_out_what_was_not_asked_for_and_refuses_what_was():
    fit = by_ml({"formula": "rating ~ contact", "data": data.columns("wine")})  # one draw of 5 parameters
    limits = Limits(export_values=5 + 2 * 72)
    assert plan_download(fit, DrawsOptions(format="netcdf"), limits).parts == [
        "observed_data",
        "log_likelihood",
    ]
    everything = DrawsOptions(format="netcdf", include=["observed_data", "log_likelihood", "replicates"])
    with pytest.raises(InvalidInput, match="Include less"):
        plan_download(fit, everything, limits)
