"""Adjusted p-values, against SciPy's studentised range and R's `p.adjust`."""

import numpy as np
import pytest
from scipy import stats

from ordfit.inference.multiplicity import holm, tukey


def test_holm_adjusts_each_row_and_passes_over_missing_tests():
    p_values = np.array([[0.01, 0.04, 0.03, 0.005], [0.02, np.nan, 0.6, 0.7]])
    np.testing.assert_allclose(holm(p_values), [[0.03, 0.06, 0.06, 0.02], [0.06, np.nan, 1, 1]])


@pytest.mark.parametrize("df", [1, 4, 14, 500, np.inf])
@pytest.mark.parametrize("means", [3, 10, 140])
def test_tukey_is_the_tail_of_the_studentised_range(means, df):
    t = np.array([0.3, 2, 3.5, 5])
    expected = stats.studentized_range.sf(t * np.sqrt(2), means, df)
    assert tukey(2 * stats.t.sf(t, df), means, df) == pytest.approx(expected, rel=2e-4)


def test_far_in_the_tail_tukey_is_bonferroni():
    p_values = np.array([1e-60, 1e-290, 0, np.nan])
    np.testing.assert_allclose(tukey(p_values, 5, np.inf), 10 * p_values, rtol=1e-6)
