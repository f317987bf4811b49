import numpy as np
import pytest

from ordfit.likelihood.collinearity import Columns
from tests.support.data import columns
from tests.support.requests import design, refusal

WINE = columns("wine")
X = np.random.default_rng(1).normal(size=(2, 72))
DATA = {**WINE, "x": X[0].tolist(), "z": X[1].tolist(), "one": [1] * 72, "same": ["a"] * 72}
DATA |= {"id": list(range(72)), "name": [f"j{judge}" for judge in WINE["judge"]]}
DATA |= {"high": [int(rating > 2) for rating in WINE["rating"]]}
DATA |= {"panel": ["ab"[judge > 4] for judge in WINE["judge"]], "born": [1e9 + j for j in WINE["judge"]]}
SPARE = {"contact": ["no", "?", "yes"]}


@pytest.mark.parametrize(
    ("formula", "fields", "words"),
    [
        ("rating ~ x + cs(x)", {}, '"x" and "cs(x)"'),
        ("rating ~ x + z + scale(x)", {}, 'columns "x" and "scale(x)" are'),
        ("rating ~ contact", {"levels": SPARE, "method": "ml"}, 'at "?", so maximum likelihood'),
        ("rating ~ contact", {"levels": {"contact": ["?", "no", "yes"]}}, '"?", the reference'),
        ("rating ~ contact", {"levels": SPARE, "priors": {"b": "flat"}}, '"b[contact=?]", so a flat'),
        ("rating ~ contact + cs(contact)", {"levels": SPARE}, '"contact=yes" and "cs(contact=yes)"'),
        ("rating ~ same", {"levels": {"same": ["b", "a"]}}, 'only the level "a"'),
        ("rating ~ (1 | contact)", {"levels": SPARE, "priors": {"sd": "flat"}}, "cannot bound"),
        ("rating ~ one", {}, '"one" is constant'),
        ("rating ~ same", {}, 'only the level "a"'),
        ("rating ~ x", {"disc": "one"}, '"one" is constant'),
        ("rating ~ x", {"disc": "bottle"}, "scale(bottle)"),
        ("rating ~ cs(contact)", {"disc": "contact"}, "not identified"),
        ("high ~ contact", {"disc": "contact"}, "two categories"),
        ("high ~ contact * temperature", {"disc": "temperature"}, "two categories"),
        ("rating ~ (1 | same)", {}, "only one level"),
        ("rating ~ (1 | id)", {}, "a level for each observation"),
        ("rating ~ name + (1 | judge)", {}, "nothing left to estimate"),
        ("rating ~ (1 | name) + (1 | judge)", {}, "in the same way"),
        ("rating ~ (1 | judge) + (1 + x | judge)", {}, '"sd[judge,Intercept]" twice'),
        ("rating ~ (1 + one | judge)", {}, "is constant"),
        ("rating ~ (1 + x + panel | judge)", {}, 'only one value of "panel=b"'),
        ("rating ~ (0 + panel | judge)", {}, "cannot be told apart"),
        ("rating ~ (1 + contact | judge/contact)", {}, 'level of "judge:contact"'),
        ("rating ~ x", {"disc": "contact:bottle"}, "scale(bottle)"),
        ("rating ~ x", {"method": "ml", "prior_only": True}, "no prior to sample"),
        ("rating ~ x", {"method": "ml", "priors": {"b": "normal(0, 1)"}}, "takes no priors"),
        ("rating ~ (1 | bottle)", {"priors": {"sd": "flat"}}, "cannot bound"),
        ("rating ~ x", {"test_parallel": True}, '"ml"'),
        ("rating ~ x", {"prior_only": True, "priors": {"b": "flat"}}, '"b[x]"'),
        ("rating ~ x", {"levels": {"rating": [*range(6)]}, "priors": {"threshold": "flat"}}, "unbounded"),
    ],
)
def test_what_is_not_identified_is_refused_with_the_reason(formula, fields, words):
    assert words in str(refusal(formula, DATA, **fields))


@pytest.mark.parametrize(
    ("formula", "fields"),
    [
        ("rating ~ contact", {"disc": "contact"}),
        ("rating ~ cs(contact)", {"disc": "temperature"}),
        ("rating ~ cs(contact) + x", {"disc": "contact"}),
        ("rating ~ cs(x)", {"disc": "x"}),
        ("high ~ x + contact", {"disc": "contact"}),
        ("rating ~ x", {"disc": "bottle", "method": "ml"}),
        ("rating ~ cs(x)", {"thresholds": "equidistant"}),
        ("high ~ x", {"thresholds": "symmetric"}),
        ("rating ~ judge + (1 | judge)", {}),
        ("rating ~ (1 + panel || judge)", {}),
        ("rating ~ (0 + panel || judge)", {}),
        ("rating ~ (1 + born | judge)", {}),
        ("rating ~ x", {"disc": "contact:x + poly(z, 2)"}),
        ("rating ~ contact * x + (1 + contact | judge)", {"levels": SPARE, "disc": "contact"}),
        ("rating ~ cs(contact)", {"levels": SPARE, "priors": {"b_cs[contact=yes,1]": "flat"}}),
        ("rating ~ (1 | judge) + (0 + x | judge) + (1 | bottle)", {}),
    ],
)
def test_what_is_identified_is_accepted(formula, fields):
    assert design(formula, DATA, **fields).observations == 72


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-30, 0), (1e30, 0), (1, 1e9), (1e-3, 1e9)])
def test_the_rank_check_ignores_units_and_origins(unit, origin):
    x, z = X
    moved = {name: (values * unit + origin).tolist() for name, values in {"x": x, "z": z, "w": 1 - x}.items()}
    assert len(design("rating ~ x + z", DATA | moved).model.b) == 2
    assert 'columns "x" and "w" are' in str(refusal("rating ~ x + z + w", DATA | moved))


def test_the_default_prior_of_a_level_without_rows_follows_the_units():
    def scales(unit):
        model = design("rating ~ contact * x", DATA | {"x": (unit * X[0]).tolist()}, levels=SPARE).model
        return [prior.arguments[-1] for prior in list(model.priors.values())[-2:]]

    assert scales(1e6) == pytest.approx([scales(1)[0] / 1e6] * 2, rel=1e-9, abs=0)


def test_strong_correlation_is_not_dependence():
    year = np.linspace(2000, 2020, 72)
    data = DATA | {"year": year.tolist(), "square": (year**2).tolist(), "near": (X[0] + 1e-5 * X[1]).tolist()}
    assert len(design("rating ~ year * contact + square + x + near", data).model.b) == 6


def test_dependence_is_found_across_chunks_of_rows():
    matrix = np.random.default_rng(2).normal(size=(300_000, 5))
    matrix[:, 3] = 7 + matrix[:, 0] - 2 * matrix[:, 2]
    assert list(Columns(matrix).dependencies()) == [[0, 2, 3]]
    matrix[-1, 3] += 1
    assert list(Columns(matrix).dependencies()) == []
