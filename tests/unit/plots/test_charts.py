"""The plots of fits by maximum likelihood, which need no service."""

import json
import math
import re
from itertools import pairwise, product

import numpy as np
import pytest

from ordfit.errors import InvalidInput
from ordfit.plots.kinds import KINDS, plot
from ordfit.plots.options import PlotOptions
from ordfit.plots.style import palette
from ordfit.report.page import ReportedJob, report
from tests.support import oracle
from tests.support.data import columns, frame
from tests.support.exact_fits import counts
from tests.support.fits import LIMITS, by_ml
from tests.support.plots import ODD, ODD_CATEGORIES, SCRIPT, column, labels, texts, values

OF_SOME_FITS = ("calibration", "contrasts", "forest", "shift")  # which test_paper_plots.py draws
FOR_ML = [name for name, kind in KINDS.items() if not kind.instead_for_ml and name not in OF_SOME_FITS]
APPLY = ["unlikely", "somewhat likely", "very likely"]
GRADSCHOOL = {
    "formula": "apply ~ pared + private + gpa",
    "levels": {"apply": APPLY, "pared": ["nograd", "grad"]},
    "data": columns("gradschool"),
}


def simulated(rows, predictors, categories):
    random = np.random.default_rng(1)
    x = random.normal(size=(predictors, rows))
    latent = x[0] + random.logistic(size=rows)
    data = {f"x{j}": each.tolist() for j, each in enumerate(x)}
    y = (latent.argsort().argsort() * categories // rows).tolist()
    return by_ml({"formula": f"y ~ {' + '.join(data)}", "data": data | {"y": y}})


def spec(fit, kind, **options):
    return json.loads(plot(fit, kind, PlotOptions(**options), LIMITS).render("json"))


def page(fit):
    return report(fit, ReportedJob("1", None, None), LIMITS)


@pytest.fixture(scope="module")
def trial():
    """The cumulative logit model fits this table exactly, with thresholds 0 and ln 3 and a slope of ln 3."""
    return counts([20, 10, 10], [10, 10, 20])


@pytest.fixture(scope="module")
def gradschool():
    return by_ml(GRADSCHOOL)


@pytest.mark.parametrize(
    ("kind", "field", "where"),
    [
        ("observed", "share", "by"),
        ("effects", "estimate", "along"),
        ("bands", "estimate", "along"),
        ("check", "observed", "panel"),
        ("latent", "chance", "row"),
    ],
)
def test_a_saturated_fit_is_drawn_with_its_own_shares(trial, kind, field, where):
    drawn = spec(trial, kind, by="x") if kind == "check" else spec(trial, kind)
    assert column(drawn, field, **{where: 0}) == pytest.approx([0.5, 0.25, 0.25])
    assert column(drawn, field, **{where: 1}) == pytest.approx([0.25, 0.25, 0.5])


def test_curves_are_cumulative_or_conditional(trial):
    assert column(spec(trial, "curves"), "estimate", along=1) == pytest.approx([0.25, 0.5])
    conditional = spec(trial, "curves", scale="conditional")
    assert column(conditional, "estimate", along=1) == pytest.approx([0.25, 1 / 3])
    assert labels(conditional, "category") == ["P(y = 1 | y ≥ 1)", "P(y = 2 | y ≥ 2)"]


def test_intervals_draw_estimates_and_true_values(trial):
    drawn = spec(trial, "intervals", parameters=("threshold,b",), truth=("0.1,1.2,1",))
    rows = sorted(values(drawn, "estimate"), key=lambda row: row["parameter"])
    assert labels(drawn, "parameter") == ["1|2", "2|3", "b[x]"]
    assert [row["estimate"] for row in rows] == pytest.approx([0, math.log(3), math.log(3)], abs=1e-8)
    assert [row["truth"] for row in rows] == [0.1, 1.2, 1]


@pytest.mark.parametrize(
    ("family", "link"), list(product(["cumulative", "sratio", "cratio", "acat"], oracle.DISTRIBUTIONS))
)
def test_every_family_and_link_is_drawn_as_it_is_defined(family, link):
    options = {"formula": "apply ~ gpa + cs(private)", "disc": "pared", "family": family, "link": link}
    fit = by_ml(GRADSCHOOL | options)
    value = {each.name: each.estimate for each in fit.result.parameters}
    cuts = np.array([value[f"threshold[{k}]"] - value[f"b_cs[private,{k}]"] for k in (1, 2)])

    def expected(gpa):
        gaps = math.exp(value["b_disc[pared=grad]"]) * (cuts - value["b[gpa]"] * np.array(gpa)[:, None])
        return oracle.probabilities(family, link, gaps)

    asked = {"along": "gpa", "at": ("private=1", "pared=grad")}
    bands = spec(fit, "bands", **asked)
    tops = np.transpose([column(bands, "end", category=k) for k in range(3)])
    assert tops == pytest.approx(expected(column(bands, "along", category=0)).cumsum(axis=1))

    latent = spec(fit, "latent", **asked)
    for row, p in enumerate(expected([float(label) for label in labels(latent, "row")])):
        upper = p[1:] if family == "acat" else 1 - p.cumsum()[:-1]
        sides = np.column_stack([p[:-1], upper]) / (p[:-1] + upper)[:, None]
        assert column(latent, "chance", row=row) == pytest.approx(
            p if family == "cumulative" else sides.ravel()
        )


@pytest.mark.parametrize("link", ["probit", "cloglog", "loglog"])
@pytest.mark.parametrize("family", ["cumulative", "cratio"])
def test_the_latent_areas_are_as_large_as_their_labels_say(family, link):
    drawn = spec(counts([12, 22, 6], [5, 24, 11], family=family, link=link, disc="x"), "latent")
    totals = []
    for row in (0, 1):
        where = {"panel": 0, "row": row}
        outlines = [
            [np.array(column(drawn, field, category=k, **where)) for field in ("top", "latent")]
            for k in dict.fromkeys(column(drawn, "category", **where))
        ]
        areas = np.array([np.trapezoid(row - top, x) for top, x in outlines])
        assert areas / areas.sum() == pytest.approx(column(drawn, "chance", **where), abs=0.005)
        totals.append(areas.sum())
    assert totals[0] == pytest.approx(totals[1], rel=0.01)


def test_observed_counts_are_those_of_the_data(gradschool):
    drawn, data = spec(gradschool, "observed", by="private"), frame("gradschool")
    assert labels(drawn, "by") == ["0", "1", "All"]
    assert labels(drawn, "category") == APPLY
    for bar, rows in enumerate([data.filter(private=0), data.filter(private=1), data]):
        assert column(drawn, "count", by=bar) == [len(rows.filter(apply=label)) for label in APPLY]


def test_the_defaults_follow_the_model_and_the_caption_states_them(gradschool):
    description = spec(gradschool, "effects")["description"]
    assert "by pared" in description and "private = 0.14 (its mean) and gpa = 3 (its mean)" in description
    assert labels(spec(gradschool, "effects", along="gpa", by="private"), "panel") == [
        "private = 0",
        "private = 1",
    ]
    assert labels(spec(gradschool, "latent", by="gpa"), "row") == [
        f"{value:g}"
        for value in np.quantile(GRADSCHOOL["data"]["gpa"], [0.1, 0.5, 0.9], method="inverted_cdf")
    ]


def test_a_discrimination_that_overflows_is_refused():
    with pytest.raises(InvalidInput, match="too large to plot"):
        spec(counts([12, 22, 6], [5, 24, 11], disc="x"), "latent", at=("x=1e9",))


def test_crossing_curves_are_flagged():
    fit = counts([10, 20, 10], [18, 4, 18], formula="y ~ cs(x)")
    for kind in ("effects", "latent"):
        assert "cross" in spec(fit, kind, at=("x=2",))["description"]
        assert "cross" not in spec(fit, kind)["description"]


@pytest.mark.parametrize("kind", FOR_ML)
def test_a_users_text_stays_text(kind):
    drawn = plot(by_ml(ODD), kind, PlotOptions(), LIMITS)
    written = " ".join(texts(drawn.svg()))
    assert "__proto__" in written and (SCRIPT in written or kind in ("check", "curves", "intervals"))
    code = re.findall(
        r'"(?:field|filter|test|calculate|labelExpr|url)":"([^"]*)"', drawn.render("json").decode()
    )
    assert code and not re.search("script|proto|Größe|constructor|http", " ".join(code))


def test_categories_keep_their_order_and_labels():
    fit = by_ml(ODD)
    written = texts(plot(fit, "bands", PlotOptions(), LIMITS).svg())
    legend = written[written.index("__proto__") :]
    assert legend[:2] == ODD_CATEGORIES[:2] and legend[2].startswith("</svg><img")


@pytest.mark.parametrize("count", [2, 3, 5, 11, 40])
def test_the_palette_gets_lighter_from_each_category_to_the_next(count):
    linear = (np.array([list(bytes.fromhex(colour[1:])) for colour in palette(count)]) / 255) ** 2.2
    assert all(darker < lighter for darker, lighter in pairwise(linear @ [0.2126, 0.7152, 0.0722]))


@pytest.mark.parametrize(("rows", "predictors", "categories"), [(20_000, 1, 2), (600, 1, 120), (600, 60, 3)])
def test_large_fits_have_small_plots(rows, predictors, categories):
    fit = simulated(rows, predictors, categories)
    for kind in set(FOR_ML) - {"check"}:  # whose size follows from the categories alone
        drawn = plot(fit, kind, PlotOptions(), LIMITS)
        assert len(drawn.render("json")) < 600_000 and texts(drawn.svg())


def test_a_model_with_no_predictor_has_every_plot():
    fit = counts([20, 10, 10], formula="y ~ 1")
    assert column(spec(fit, "effects"), "estimate") == pytest.approx([0.5, 0.25, 0.25])
    assert all(texts(plot(fit, kind, PlotOptions(), LIMITS).svg()) for kind in FOR_ML)
    assert "The commonest y is 1, at 50%." in page(fit)


@pytest.mark.parametrize(
    ("kind", "options", "pointer", "words"),
    [
        ("trace", {}, "/path/kind", "maximum likelihood"),
        ("effects", {"along": "gpaa"}, "/query/along", 'Did you mean "gpa"'),
        ("effects", {"along": "gpa", "by": "nope"}, "/query/by", '"nope"'),
        ("effects", {"along": "gpa", "by": "gpa"}, "/query/by", "same predictor"),
        ("effects", {"at": ("pared=phd",)}, "/query/at", 'no level "phd"'),
        ("effects", {"at": ("gpa",)}, "/query/at", "gpa=3.5"),
        ("effects", {"at": ("gpa=",)}, "/query/at", 'no value for "gpa"'),
        ("latent", {"along": "nope"}, "/query/along", '"nope"'),
        ("observed", {"by": "apply"}, "/query/by", "is the response"),
        ("check", {"by": "gpa", "along": "pared"}, "/query/by", "not both"),
        ("check", {"truth": ("1",)}, "/query/truth", "does not apply"),
        ("intervals", {"group": "school"}, "/query/group", "no group terms"),
        ("intervals", {"parameters": ("b[gap]",)}, "/query/parameters", 'Did you mean "b[gpa]"'),
        ("intervals", {"truth": ("b[gap]=1",)}, "/query/truth", 'Did you mean "b[gpa]"'),
        ("intervals", {"truth": ("b[gpa]=1e999",)}, "/query/truth", "Write `truth` as"),
        ("intervals", {"truth": ("1,2",)}, "/query/truth", "number 5"),
    ],
)
def test_what_cannot_be_drawn_is_refused_by_name(gradschool, kind, options, pointer, words):
    with pytest.raises(InvalidInput) as refused:
        spec(gradschool, kind, **options)
    [fault] = refused.value.faults
    assert fault.pointer == pointer and words in fault.detail


@pytest.mark.parametrize(
    "truth",
    [
        ('{"b_cs[x,1]": -1.5, "r[g=1,Intercept]": 2e-3}',),
        ("b_cs[x,1]=-1.5,r[g=1,Intercept]:2e-3",),
        ("r[g=1,Intercept] = .002", "b_cs[x,1]:-1.5"),
        ("-1.5, 0.002",),
    ],
)
def test_true_values_can_be_written_in_several_ways(truth):
    names = ["b_cs[x,1]", "r[g=1,Intercept]"]
    assert PlotOptions(truth=truth).true_values(names) == dict(zip(names, [-1.5, 0.002], strict=True))
