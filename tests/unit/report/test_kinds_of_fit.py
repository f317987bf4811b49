"""The report, the table and the plots of mixed, separated and continuous fits."""

import json
import re

import numpy as np
import pytest
from bs4 import BeautifulSoup

from ordfit.errors import InvalidInput
from ordfit.plots.kinds import plot
from ordfit.plots.options import PlotOptions
from ordfit.report.estimates_table import TableOptions, estimates_table
from ordfit.report.page import ReportedJob, report
from ordfit.results.fit import StoredFit
from ordfit.results.summaries.mixed import fit_by_ml
from tests.support.data import columns
from tests.support.fits import LIMITS, by_ml, design_of
from tests.support.plots import column, labels


def sections(fit):
    page = BeautifulSoup(report(fit, ReportedJob("1", None, None), LIMITS), "html.parser")
    return {each["id"]: " ".join(each.get_text().split()) for each in page("section")}


def spec(fit, kind, **options):
    return json.loads(plot(fit, kind, PlotOptions(**options), LIMITS).render("json"))


def test_a_mixed_model_states_its_quadrature_and_its_profiles():
    formula = "rating ~ temperature + contact + (1 | judge)"
    design = design_of({"formula": formula, "method": "ml", "quadrature": 10, "data": columns("wine")})
    fit = StoredFit.of(fit_by_ml(design, map), design)
    paragraph = sections(fit)["methods"]
    assert "quadrature with 10 points" in paragraph and "slopes and variance components" in paragraph
    lines = {line.label: line.cells for line in estimates_table(fit, TableOptions()).lines}
    assert lines["SD of the intercept"][0] == "1.13"  # as clmm gives


def test_an_infinite_estimate_is_never_shown_as_a_number():
    cells = [("a", 1, 20), ("a", 2, 10), ("b", 1, 10), ("b", 2, 20), ("c", 2, 3)]
    data = [dict(zip(("site", "y", "n"), cell, strict=True)) for cell in cells]
    fit = by_ml({"formula": "y ~ site", "weights": "n", "data": data})
    drawn, page = spec(fit, "forest"), sections(fit)
    assert column(drawn, "estimate") == pytest.approx([4]) and len(column(drawn, "cut_above")) == 1
    assert re.fullmatch(r"∞ \([\d.]+ to ∞\)", labels(drawn, "figures")[-1])
    assert "b[site=c] ∞" in page["estimates"] and "no finite estimate exists for b[site=c]" in page["methods"]
    assert "only in the limit" in page["trust"]
    with pytest.raises(InvalidInput, match="infinite"):
        spec(fit, "latent")


def test_a_continuous_response_is_told_in_its_own_units():
    x = np.arange(600) % 2
    y = 100 + 10 * x + 5 * np.random.default_rng(1).logistic(size=600)
    fit = by_ml({"formula": "y ~ x", "data": {"x": x.tolist(), "y": y.tolist()}})
    page = sections(fit)
    rise = float(re.search(r"the mean of y rises by (\d+\.\d+)", page["findings"])[1])
    assert rise == pytest.approx(y[x == 1].mean() - y[x == 0].mean(), abs=0.4)
    assert "600 distinct values" in page["methods"]
    above = column(spec(fit, "curves", scale="exceedance"), "estimate", along=0)
    assert above == pytest.approx([(y[x == 0] > cut).mean() for cut in fit.model.cuts], abs=0.04)


def test_the_threshold_of_an_empty_category_has_no_interval():
    levels = {"rating": [1, 2, 3, 4, 5, 6]}
    estimates = sections(by_ml({"formula": "rating ~ contact", "levels": levels, "data": columns("wine")}))
    assert "5|6 ∞ – –" in estimates["estimates"] and "– to –" not in estimates["estimates"]
