"""Reading a sampled job, and holding it to another posterior within Monte Carlo error."""

import math

import numpy as np

from tests.support.jobs import fit

ERRORS = 4  # a correct sampler misses this many standard errors about once in 16,000 comparisons


def sampled(http, body, seed=1, algorithm=None):
    """The job, under the default settings unless the body has its own."""
    return fit(http, {"sampler": {"seed": seed, "algorithm": algorithm}} | body)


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
    """The totals, which only mean something where no Pareto k is high.

    `expected["mcse"]` is the Monte Carlo error of the difference in elpd or p_loo. Without it, the variance
    is taken as 2 p_loo / ESS, that of the mean of a χ² on p_loo degrees of freedom, with an ESS of 2,000.
    """
    default = math.sqrt(expected["p_loo"] / 1000)
    errors = {"elpd": expected.get("mcse", default), "p_loo": expected.get("mcse", default), "se": default}
    for field, error in errors.items():
        assert abs(loo[field] - expected[field]) <= ERRORS * error + rounding, (field, loo, expected)


def error_of_difference(reference, field, draws):
    """From a reference run's Monte Carlo error, for a run of `draws` draws that are each worth as much."""
    return np.multiply(reference[field], math.sqrt(1 + reference["draws"] / draws))


def assert_pointwise_loo(rows, reference, draws):
    """`rows` is LOO by row from `draws` draws, and `reference` a case's `reliable_rows`.

    The rows share their draws. At worst they all err together, and the root mean square of their standardised
    errors is then the size of one normal value. A small bias in every row shows sooner in their sum.
    """
    for field in ("elpd", "p_loo"):
        errors = np.array([rows[row][field] for row in reference["row"]]) - reference[field]
        standardised = errors / error_of_difference(reference, "mcse", draws)
        assert math.sqrt(np.mean(standardised**2)) <= ERRORS, (field, standardised)
        assert abs(errors.sum()) <= ERRORS * error_of_difference(reference, "mcse_of_sum", draws), field


def assert_posterior(found, expected):
    """Means and SDs by name, against a run that gives each one's `mcse` or `ess`, and any `rounding`."""
    for name, wanted in expected.items():
        ess = wanted.get("ess") or (wanted["se"] / wanted["mcse"]) ** 2
        rounding = wanted.get("rounding", 0.0)
        assert_mean(found[name], wanted["estimate"], wanted["se"] / math.sqrt(ess), rounding)
        assert_sd(found[name], wanted["se"], ess, rounding)


def assert_distribution(values, cdf, ess):
    """The share of draws below each of several true quantiles is what it should be."""
    levels = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])
    shares = (cdf(values)[:, None] <= levels).mean(axis=0)
    errors = np.abs(shares - levels) / np.sqrt(levels * (1 - levels) / ess)
    assert errors.max() <= ERRORS, (shares, ess)
