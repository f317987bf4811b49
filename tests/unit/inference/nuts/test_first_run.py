"""What the first run of NUTS is given."""

import json

import numpy as np
import pytest

from ordfit.inference.nuts.stan_data import to_json
from ordfit.inference.nuts.tuning import EFFORTS, tuning_for
from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.inference.posterior.modes import find_modes
from tests.support.stan import design_of

USUAL = EFFORTS[0].adapt_delta


def first_adapt_delta(formula, rows, people=1, **request):
    random = np.random.default_rng(1)
    x = random.normal(size=rows)
    data = {"y": np.digitize(x / 2 + random.logistic(size=rows), [-1, 0, 1]), "x": x}
    design = design_of(data | {"person": np.arange(rows) % people}, formula=formula, **request)
    density = PosteriorDensity.of(design)
    return tuning_for(density, find_modes(density)[0], design.model.sampler, 0).adapt_delta


def test_small_groups_get_longer_steps_only_where_there_are_thousands():
    assert first_adapt_delta("y ~ x + (1 | person)", 900, people=300) == USUAL
    assert first_adapt_delta("y ~ x + (1 | person)", 12_000, people=4000) < USUAL


def test_steps_are_shorter_only_where_category_specific_slopes_could_close_a_gap():
    assert first_adapt_delta("y ~ cs(x)", 400) > USUAL
    assert first_adapt_delta("y ~ cs(x)", 20_000) < USUAL
    assert first_adapt_delta("y ~ cs(x)", 400, family="sratio") < USUAL


@pytest.mark.parametrize("shape", [(), (3,), (70_000,), (1100, 1), (2, 70_000), (2, 3, 4)])
def test_data_written_in_blocks_read_back_the_same(shape):
    values = np.random.default_rng(1).normal(size=shape)
    assert json.loads(to_json({"x": values, "none": np.zeros((3, 0))})) == {"x": values.tolist(), "none": []}
