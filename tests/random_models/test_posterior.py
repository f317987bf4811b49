"""A few of the random models by either algorithm. `make compare` runs a thousand."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from tests.random_models import posterior
from tests.random_models.integration import marginals
from tests.random_models.verdicts import Outcome

# A plateau under `cauchit` with `disc`; and few levels, some wholly in one category.
HARD_FOR_METROPOLIS = [247, 927, 1172]


@pytest.mark.parametrize(
    ("seed", "algorithm"),
    [*product(range(11, 30), ["nuts"]), *product([*range(11, 18), *HARD_FOR_METROPOLIS], ["auto"])],
)
def test_a_random_posterior_is_that_of_numerical_integration(http, seed, algorithm):
    model, verdict = posterior.check(http, seed, algorithm)
    assert verdict.outcome is Outcome.RIGHT, f"{model}: {verdict.reason}"


def test_the_integration_weighs_a_spike_against_a_wide_mode():
    spike, wide = stats.norm(0, 0.003), stats.norm(2, 0.4)

    def log_density(outer, inner):
        mixture = np.logaddexp(np.log(0.2) + spike.logpdf(outer), np.log(0.8) + wide.logpdf(outer))
        return mixture + stats.logistic.logpdf(inner[..., 0], 3 * outer, 0.1 + outer**2 / 10)

    axis = np.union1d(np.linspace(-0.02, 0.02, 9), np.linspace(-1, 5, 61))
    [(axis, cdf)] = marginals(log_density, lambda outer: np.zeros((len(outer), 1, 1)), [axis])
    assert cdf == pytest.approx(0.2 * spike.cdf(axis) + 0.8 * wide.cdf(axis), abs=0.002)
