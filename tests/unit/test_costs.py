"""What is accepted, and how it is scheduled. `tests.job_costs` holds the estimates against measurements."""

from dataclasses import replace

import pytest

from ordfit.analysis.power.planning import study_from_values
from ordfit.analysis.power.request import PowerFromValues
from ordfit.errors import InvalidInput
from ordfit.limits import MB, Limits
from ordfit.model.design.build import build_design
from ordfit.model.request import JobRequest
from ordfit.model.spec import SamplerSettings
from ordfit.service.intake.costs import checked_fit_cost, checked_power_cost, checked_scoring_cost, scheduled
from ordfit.service.intake.estimates import Cost, Size, fit_cost, job_cost
from tests.support.fits import LIMITS, design_of, table
from tests.support.runs import fit_parts, job_run
from tests.support.sized_jobs import sized_body, with_long_labels
from tests.support.store import new

ML = {"method": "ml"}


def duration(cost):
    return scheduled(new(), cost, LIMITS).duration


def size_of(body, **changes):
    """Of a small design, as if it had the dimensions in `changes`."""
    design = design_of(body)
    return replace(Size.of(design.model, len(design.cells), 0), **changes)


def power_cost(limits=LIMITS, **options):
    data = {"x": [0, 1]}
    values = {"threshold[1]": -1, "threshold[2]": 1, "b[x]": 0.5}
    model = {"formula": "y ~ x", "levels": {"y": [1, 2, 3]}, "data": data, "parameters": values}
    request = PowerFromValues(**model, hypothesis="b[x] = 0", sizes=[100, 200], **options)
    return checked_power_cost(study_from_values(request, table(data), LIMITS), limits)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (sized_body("y ~ {x}", 200, 5, 3, **ML), "tiny"),
        (sized_body("y ~ {x}", 200, 5, 3), "tiny"),
        (sized_body("y ~ {x} + (1 | g)", 200, 5, 3, {"g": 10}), "tiny"),
        (sized_body("y ~ {x} + (1 | g)", 200, 5, 3, {"g": 10}, **ML), "tiny"),
        (sized_body("y ~ {x}", 200, 5, 3, cross_validation={"folds": 20}), "short"),
        (sized_body("y ~ {x}", 200, 5, 3, cross_validation={"folds": 200}), "long"),
        (sized_body("y ~ {x}", 200, 5, 3, sampler={"draws": 500_000}), "long"),
        (sized_body("y ~ {x}", 200, 5, 3, sampler={"warmup": 1_000_000}), "long"),
    ],
)
def test_a_fit_is_as_long_as_its_draws_and_folds_make_it(body, expected):
    assert duration(job_cost(design_of(body))) == expected


def test_power_and_scoring_jobs_are_as_long_as_their_replicates_and_rows_make_them():
    assert [duration(power_cost(replicates=n)) for n in (10, 100_000)] == ["tiny", "long"]
    assert duration(power_cost(method="nuts")) == "long"
    model = design_of(sized_body("y ~ {x}", 50, 5, 1)).model
    few, many = (table({"x0": [0.5] * n}) for n in (100, 200_000))
    costs = [checked_scoring_cost(model, rows, 20, "", LIMITS) for rows in (few, many)]
    assert [*map(duration, costs)] == ["tiny", "long"]


def test_every_kind_of_job_is_refused_by_the_limit_that_it_passes():
    design = design_of(sized_body("y ~ {x}", 50, 5, 1))
    for name in ("memory_bytes", "stored_bytes"):
        limits = Limits(**{name: 1000})
        with pytest.raises(InvalidInput, match=f"`{name}` of 1,000"):
            checked_fit_cost(design, limits)
        with pytest.raises(InvalidInput, match=f"`{name}` of 1,000"):
            checked_scoring_cost(design.model, design.table, 20, "", limits)
        with pytest.raises(InvalidInput, match=f"`{name}` of 1,000"):
            power_cost(limits)


@pytest.mark.parametrize(
    ("body", "dimensions"),
    [
        (sized_body("y ~ {x}", 300, 5, 49), {"cells": 10**6, "table_values": 5 * 10**7}),
        (sized_body("y ~ factor(f)", 600, 5, 0, {"f": 61}), {"cells": 10**6, "table_values": 3 * 10**6}),
        (sized_body("y ~ (1 | g)", 50, 5, 0, {"g": 5}), {"cells": 10**6, "levels": (50_000,)}),
        (sized_body("y ~ {x}", 1000, 200, 1), {"cells": 10**6}),
        (sized_body("y ~ {x}", 50, 5, 1, sampler={"draws": 1_000_000}), {}),
        (sized_body("y ~ {x}", 50, 5, 1, sampler={"chains": 64, "draws": 100_000}), {}),
        (sized_body("y ~ {x}", 50, 5, 1, sampler={"draws": 250_000}), {"parameters": 250}),
        (sized_body("y ~ {x}", 50, 5, 1, **ML), {"cells": 10**6, "parameters": 5_199}),
        (sized_body("y ~ {x}", 50, 5, 1), {"cells": 10**6, "parameters": 2_500}),
    ],
)
def test_jobs_at_the_other_limits_are_accepted(body, dimensions):
    fit_cost(size_of(body, **dimensions)).check(LIMITS, "", "")


def test_a_chain_that_needs_every_threshold_of_every_row_counts_them():
    sizes = (
        size_of(sized_body("y ~ {x}", 1000, 500, 1, family=one), cells=200_000)
        for one in ("cumulative", "acat")
    )
    cumulative, adjacent = map(fit_cost, sizes)
    assert cumulative.memory < 1024 * MB and adjacent.memory > LIMITS.memory_bytes


def test_the_draws_alone_are_counted_in_full():
    size = size_of(sized_body("y ~ {x} + (1 | g)", 50, 5, 1, {"g": 5}), levels=(1000,))
    model = replace(size.model, sampler=SamplerSettings(1, chains=8, draws=5000))
    exact = 8 * 5000 * (8 * (6 + 7) + 4 * 1000)  # parameters and statistics, then effects
    assert exact < fit_cost(replace(size, model=model)).stored < 1.01 * exact


def test_a_job_may_use_as_many_cores_as_the_limit_has_room_for():
    cost = Cost(seconds=1, memory=500, memory_per_core=200, stored=0)
    limits = [Limits(memory_bytes=n) for n in (500, 699, 700, 1500)]
    assert [scheduled(new(), cost, one).most_cores for one in limits] == [1, 1, 2, 6]
    assert replace(cost, cores=4).most_cores(limits[2]) == 5


@pytest.mark.parametrize(
    "body",
    [
        sized_body(
            "y ~ {x}", 2000, 50, 3, cross_validation={"folds": 2}, predict={"x0": [0], "x1": [0], "x2": [0]}
        ),
        sized_body("y ~ {x}", 2000, None, 3),
        with_long_labels(sized_body("y ~ g + (1 | g:h)", 600, 3, 0, {"g": 5, "h": 9}), "gh", 2000),
    ],
    ids=["folds", "continuous", "labels"],
)
def test_a_fit_stores_no_more_than_its_estimate_nor_far_less(body, tmp_path):
    parts = fit_parts(body, job_run(tmp_path))
    stored = sum(map(len, parts.values())) + len(parts["result"])  # the job's row has the result too
    assert stored < job_cost(design_of(body | ML)).stored < 5 * stored


def test_the_names_of_levels_are_counted_exactly_and_over_all_terms():
    data = {"y": [1, 2] * 6, "g": ["a" * 98, "b" * 98] * 6, "h": ["é" * 49, "d" * 98, "e" * 98] * 4}
    request = JobRequest(formula="y ~ (1 | g:h) + (1 | h)", data=data)
    exact = 6 * 200 + 3 * 100  # each label takes 100 bytes with its quotes
    build_design(request, table(data), Limits(name_bytes=exact))
    with pytest.raises(InvalidInput, match="at least 1,500 bytes, above the limit `name_bytes`"):
        build_design(request, table(data), Limits(name_bytes=exact - 1))
