"""The plots that papers print, a caller's own words, and text that fits in any script."""

import json
import math
import re

import numpy as np
import pytest

from ordfit.analysis.scoring.held_out import ScoresRequest, score
from ordfit.errors import InvalidInput
from ordfit.plots.charts.calibration import calibration_figure
from ordfit.plots.kinds import plot
from ordfit.plots.labels import fitted, letters
from ordfit.plots.layout import FigureLayout
from ordfit.plots.options import PlotOptions
from tests.support.exact_fits import counts, exact
from tests.support.fits import LIMITS, by_ml, table
from tests.support.plots import JAPANESE, ODD, column, labels, texts, titled

KINDS = [
    "observed",
    "effects",
    "bands",
    "curves",
    "check",
    "latent",
    "intervals",
    "forest",
    "shift",
    "contrasts",
]


def figure(fit, kind, **options):
    return plot(fit, kind, PlotOptions(**options), LIMITS)


def spec(fit, kind, **options):
    return json.loads(figure(fit, kind, **options).render("json"))


def width(svg):
    return int(re.search(r'viewBox="0 0 (\d+)', svg)[1])


@pytest.fixture(scope="module")
def trial():
    """The cumulative logit model fits this table exactly, with an odds ratio of 3."""
    return counts([20, 10, 10], [10, 10, 20])


@pytest.fixture(scope="module")
def japanese():
    return titled(
        by_ml(JAPANESE), y="現在の生活全般について、どの程度満足していますか。", region="お住まいの地域"
    )


def test_a_forest_plot_has_odds_ratios_on_a_log_scale(trial):
    drawn, slope = spec(trial, "forest"), trial.result.parameters[-1]
    assert column(drawn, "estimate") == pytest.approx([3])
    assert column(drawn, "lower") == pytest.approx([math.exp(slope.lower)])
    assert labels(drawn, "figures")[0].startswith("3.00 (") and '"type": "log"' in json.dumps(drawn)


def test_a_forest_plot_of_another_link_has_slopes():
    fit = counts([20, 10, 10], [10, 10, 20], link="probit")
    drawn = spec(fit, "forest")
    assert column(drawn, "estimate") == pytest.approx([0.6745], abs=1e-4)  # the normal's upper quartile
    assert "dds" not in drawn["description"]


def test_a_shift_plot_joins_the_arms_thresholds(trial):
    drawn = spec(trial, "shift")
    assert column(drawn, "percent", by=1) == pytest.approx([25, 25, 50])
    assert (column(drawn, "above"), column(drawn, "below")) == ([0.5, 0.75], [0.25, 0.5])
    assert labels(drawn, "by") == ["0\n(n = 40)", "1\n(n = 40)"]
    assert "common odds ratio of a higher category, for 1 against 0, is 3.00" in drawn["description"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [25, 25]),
        ({"contrast": ("1", "0")}, [-25, -25]),
        ({"measure": "ratio"}, [1.5, 2]),
        ({"measure": "odds_ratio"}, [3, 3]),
        ({"scale": "mean"}, [0.5]),
        ({"measure": "superiority"}, [0.25 * 0.25 + 0.25 * 0.625 + 0.5 * 0.875]),
    ],
)
def test_contrasts_are_those_of_the_table(trial, options, expected):
    assert column(spec(trial, "contrasts", **options), "estimate") == pytest.approx(expected)


def test_a_factors_contrasts_are_of_every_pair():
    fit = exact("y ~ f", [{"f": level} for level in "abc"], [0, 1, 3], size=10**6)
    drawn = spec(fit, "contrasts", scale="latent")
    assert labels(drawn, "row") == ["b vs a", "c vs a", "c vs b"]
    assert column(drawn, "estimate") == pytest.approx([1, 3, 2], abs=1e-3)


def test_a_numbers_curve_is_against_its_median():
    fit = exact("y ~ poly(x, 2)", [{"x": x} for x in range(7)], [(x - 2) ** 2 / 10 for x in range(7)], 10**6)
    drawn = spec(fit, "contrasts", contrast=("reference",))
    x = np.array(column(drawn, "along"))
    assert column(drawn, "estimate") == pytest.approx(np.exp(((x - 2) ** 2 - 1) / 10), rel=1e-3)


@pytest.mark.parametrize("family", ["cumulative", "sratio", "acat"])
def test_the_latent_plot_gives_each_level_its_own_thresholds(family):
    fields = {"formula": "y ~ 1", "thresholds_by": "x", "levels_by": {"1": [1, 2]}, "family": family}
    drawn = spec(counts([20, 10, 10], [10, 30], **fields), "latent", by="x")
    assert [chance for chance in column(drawn, "chance", row=1) if chance] == pytest.approx([0.25, 0.75])
    assert max(map(abs, column(drawn, "latent"))) < 10


@pytest.mark.parametrize("kind", KINDS)
def test_a_caller_sets_the_words(trial, kind):
    words = {"title": "T <b>", "caption": "C & c", "x_label": "Across", "y_label": "Up"}
    assert set(words.values()) <= set(texts(figure(trial, kind, **words).svg()))


def test_empty_words_remove_the_plots_own(trial):
    written = texts(figure(trial, "effects", title="", caption="", y_label="", legend_title="Relief").svg())
    assert "Relief" in written and not any("robability" in text for text in written)


@pytest.mark.parametrize("kind", ["forest", "shift", "contrasts"])
def test_a_users_text_stays_text(kind):
    drawn = figure(by_ml(ODD), kind)
    assert "<script>alert(1)" in " ".join(texts(drawn.svg()))
    code = re.findall(r'"(?:field|filter|test|expr|labelExpr)":"([^"]*)"', drawn.render("json").decode())
    assert code and not re.search("script|proto|Größe|constructor", " ".join(code))


@pytest.mark.parametrize("kind", KINDS)
def test_japanese_labels_and_titles_fit_the_width(japanese, kind):
    svg = figure(japanese, kind).svg()
    assert width(svg) <= 440 and min(map(float, re.findall(r'font-size="([\d.]+)px', svg))) >= 13
    assert kind == "intervals" or "現在の生活全般" in "".join(texts(svg))


def test_a_wider_plot_is_as_wide_as_asked(trial):
    assert width(figure(trial, "forest", width=800).svg()) == pytest.approx(800, abs=20)


def test_a_pdf_embeds_a_font_that_has_japanese(japanese):
    document = figure(japanese, "shift").render("pdf")
    assert document.startswith(b"%PDF") and b"/Subtype /Image" not in document
    assert re.search(rb"/BaseFont ?/\S*(CJK|JP|Gothic|Hiragino)", document)


def test_calibrations_panels_name_the_category_whatever_the_responses_name():
    data = {"a > b": [1, 2, 3, 1, 2, 3, 3, 2] * 5, "x": list(range(40))}
    fit = by_ml({"formula": "`a > b` ~ x", "data": data})
    drawn = calibration_figure(fit, score(fit, table(data), ScoresRequest(data=data), LIMITS), FigureLayout())
    assert [panel.partition("\n")[0] for panel in drawn.labels["panel"]] == ["Above 1", "Above 2"]


def test_wide_characters_count_twice_and_stay_distinct():
    names = [
        f"あなたが最近利用した病院の{topic}について、どの程度満足していますか" for topic in ("食事", "駐車場")
    ]
    short = fitted(names, 12, 2)
    assert short[0] != short[1] and all(letters(line) <= 12 for each in short for line in each.split("\n"))


@pytest.mark.parametrize(
    ("formula", "kind", "options", "words"),
    [
        ("y ~ 1", "forest", {}, "no slope"),
        ("y ~ 1", "shift", {}, "no predictor"),
        ("y ~ 1", "contrasts", {}, "no predictor"),
        ("y ~ x", "calibration", {}, "cross_validation"),
        ("y ~ x", "contrasts", {"along": "z"}, 'no predictor "z"'),
        ("y ~ x", "contrasts", {"contrast": ("pairwise",)}, "is a number"),
        ("y ~ x", "contrasts", {"contrast": ("1", "a")}, "takes numbers"),
        ("y ~ x", "contrasts", {"measure": "odds_ratio", "scale": "mean"}, "no odds"),
        ("y ~ x", "curves", {"scale": "probability"}, "Plot `effects`"),
    ],
)
def test_what_has_no_meaning_is_refused(formula, kind, options, words):
    with pytest.raises(InvalidInput, match=words):
        figure(counts([20, 10, 10], [10, 10, 20], formula=formula), kind, **options)
