"""Reading a sampled job, and holding it to another posterior within Monte Carlo error."""

import math

import numpy as np

from tests.support.jobs import fit

ERRORS = 4  # a correct sampler misses this many standard errors about once in 16,000 comparisons


def sampled(http, body, seed=1):
    """The job, under the default sampler unless the body sets one."""
    return fit(http, {"sampler": {"seed": seed}} | body)


def parameters(job):
    return {parameter["name"]: parameter for parameter in job["result"]["parameters"]}


def warnings(job):
    return {warning["code"]: warning["message"] for warning in job["result"]["warnings"]}


def fetch(http, job, path, **query):
    response = http.get(f"/v1/jobs/{job['id']}/{path}", params=query)
    assert response.status_code == 200, response.text
    return response


def draws(http, job, **query):
    values = fetch(http, job, "draws", **query).json()["parameters"]
    return {name: np.array(each) for name, each in values.items()}


def assert_mean(parameter, expected, mcse=0.0, rounding=0.0):
    """`mcse` is the expected value's own error, and `rounding` half its last digit."""
    allowed = ERRORS * math.hypot(parameter["mcse"], mcse) + rounding
    assert abs(parameter["estimate"] - expected) <= allowed, (parameter, expected)


def assert_sd(parameter, expected, ess=math.inf, rounding=0.0):
    """An SD's relative error is √((kurtosis − 1) / 4 ESS): this allows for a kurtosis of 5."""
    error = math.sqrt(1 / min(parameter["ess_bulk"], parameter["ess_tail"]) + 1 / ess)
    assert abs(parameter["se"] - expected) <= ERRORS * error * expected + rounding, (parameter, expected)


def assert_loo(loo, expected, rounding=0.0):
    """The Monte Carlo variance of elpd is about p_loo / ESS; both runs together are taken as ESS 1,000.

    That fails where Pareto k is high. Each such observation adds about 0.05 to the variance of either run,
    as measured over seeds on the inhaler data, where some twenty of them give elpd an SD of 1.
    """
    unreliable = loo["pareto_k"]["bad"] + loo["pareto_k"]["very_bad"]
    allowed = ERRORS * math.sqrt(expected["p_loo"] / 1000 + 2 * 0.05 * unreliable) + rounding
    for field in ("elpd", "se", "p_loo"):
        assert abs(loo[field] - expected[field]) <= allowed, (field, loo, expected)


def assert_distribution(values, cdf, ess):
    """The share of draws below each of several true quantiles is what it should be."""
    levels = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])
    shares = (cdf(values)[:, None] <= levels).mean(axis=0)
    errors = np.abs(shares - levels) / np.sqrt(levels * (1 - levels) / ess)
    assert errors.max() <= ERRORS, (shares, ess)
