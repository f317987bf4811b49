"""The report and the plots of a questionnaire whose items are on different scales."""

import json

import numpy as np
import pytest
from bs4 import BeautifulSoup

from ordfit.plots.kinds import plot
from ordfit.plots.options import PlotOptions
from ordfit.report.methods import methods
from ordfit.report.page import ReportedJob, report
from tests.support.fits import LIMITS, by_ml
from tests.support.plots import column

QUALITY, FREQUENCY = ["Poor", "Fair", "Good"], ["Never", "Always"]


@pytest.fixture(scope="module")
def fit():
    random = np.random.default_rng(1)
    x = random.normal(size=120)

    def answers(scale):
        cuts = np.linspace(-2, 2, len(scale) + 1)[1:-1]
        return [scale[k] for k in np.searchsorted(cuts, x + random.logistic(size=len(x)))]

    scales = {"food": QUALITY, "visits": FREQUENCY, "staff": QUALITY}
    data = {"y": [answer for scale in scales.values() for answer in answers(scale)], "x": x.tolist() * 3}
    data["item"] = [item for item in scales for _ in x]
    levels = {"y": QUALITY + FREQUENCY, "item": list(scales)}
    return by_ml(
        {"formula": "y ~ x", "data": data, "levels": levels, "thresholds_by": "item", "levels_by": scales}
    )


def drawn(fit, kind, **options):
    return json.loads(plot(fit, kind, PlotOptions(**options), LIMITS).render("json"))


def test_the_scales_are_not_described_as_one(fit):
    assert methods(fit).paragraph.startswith(
        'The response, y, had 2 scales, by item: 3 ordered categories, from "Poor" to "Good", for "food" and '
        '"staff"; 2 ordered categories, from "Never" to "Always", for "visits".'
    )


def test_the_report_of_a_split_says_which_rows_it_used(fit):
    job = ReportedJob("1", None, None, split=("site", "north"))
    text = BeautifulSoup(report(fit, job, LIMITS), "html.parser").get_text()
    assert 'Only the rows where site was "north" were used.' in text and "5 ordered categories" not in text


@pytest.mark.parametrize("measure", ["difference", "ratio", "odds_ratio"])
@pytest.mark.parametrize(("item", "thresholds"), [("food", 2), ("visits", 1)])
def test_contrasts_are_drawn_at_the_items_own_thresholds(fit, item, thresholds, measure):
    estimates = column(drawn(fit, "contrasts", at=(f"item={item}",), measure=measure), "estimate")
    assert len(estimates) == thresholds
    if measure == "odds_ratio":  # which is the same at every threshold
        assert estimates == pytest.approx([estimates[0]] * thresholds, rel=1e-3)


@pytest.mark.parametrize(("item", "categories"), [("food", {0, 1, 2}), ("visits", {3, 4})])
def test_effects_are_drawn_for_the_items_own_categories(fit, item, categories):
    assert set(column(drawn(fit, "effects", along="x", at=(f"item={item}",)), "category")) == categories
