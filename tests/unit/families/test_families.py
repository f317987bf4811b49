"""Each family has several forms of its likelihood. All must give what its definition does."""

import numpy as np
import pytest

from ordfit.families import family_of
from ordfit.families.structure import Structure
from tests.support import oracle


@pytest.mark.parametrize("categories", [2, 3, 6])
@pytest.mark.parametrize("link", oracle.DISTRIBUTIONS)
@pytest.mark.parametrize("name", oracle.FAMILIES)
def test_every_form_of_the_likelihood_follows_the_definition(name, link, categories):
    family = family_of(Structure(name, link, categories))
    u = np.sort(np.random.default_rng(1).uniform(-1.5, 1.5, (categories - 1, 20)), axis=0)
    expected = oracle.probabilities(name, link, u.T).T
    assert family.probabilities(u) == pytest.approx(expected, rel=1e-9)
    for y, probability in enumerate(expected):
        alone, needed = np.empty(20), family.thresholds_needed(y, y)
        family.likelihood(lambda k: family.link.odds(u[k].copy()), y, alone)
        [logarithm] = family.derivatives(u[needed, None], np.array([y - needed.start])).value
        assert alone == pytest.approx(probability, rel=1e-9)
        assert np.exp(logarithm) == pytest.approx(probability, rel=1e-9)


@pytest.mark.parametrize("link", oracle.DISTRIBUTIONS)
def test_the_quick_scores_are_the_exact_ones_even_far_into_the_tails(link):
    family, random = family_of(Structure("cumulative", link, 4)), np.random.default_rng(2)
    eta = random.normal(size=(5, 200)) * np.array([1, 3, 10, 100, 1000])[:, None]
    u, y = np.array([-1, 0.2, 1.5])[:, None, None] - eta, random.integers(0, 4, 200)
    (value, score), exact = family.scores(u, y), family.derivatives(u, y)
    assert value == pytest.approx(exact.value, rel=1e-9)
    is_possible = np.isfinite(value)
    assert score[:, is_possible] == pytest.approx(exact.score[:, is_possible], rel=1e-8)
