"""Long phases show progress as they go, and stop when told to."""

import pytest

from ordfit.inference.run import Stopped
from ordfit.results.storage.design_format import encode_design
from ordfit.worker.kinds.fit import run_fit
from tests.support.fits import design_of
from tests.support.runs import job_run
from tests.support.sized_jobs import sized_body

WIDE = sized_body("y ~ cs({x})", 1500, 30, 3, family="sratio", method="ml")
FOLDS = WIDE | {"cross_validation": {"folds": 2}}
SEARCH = WIDE | {"method": "nuts"}


def run_until(body, phase, steps, scratch):
    """Stops the job once the phase has shown so many fractions. Returns every report."""
    reports = []

    def report(*progress):
        reports.append(progress)
        if len({fraction for name, fraction in reports if name == phase}) >= steps:
            run.stop.set()

    run = job_run(scratch, report)
    with pytest.raises(Stopped):
        run_fit(encode_design(design_of(body)), run)
    return reports


@pytest.mark.parametrize(
    ("body", "phase", "end"),
    [(WIDE, "optimising", 0.9), (FOLDS, "cross-validating", 2 / 3), (SEARCH, "sampling", 0.1)],
    ids=["a maximum", "within one fold", "the search before the chains"],
)
def test_a_search_shows_each_step_and_stops_at_the_next(body, phase, end, tmp_path):
    phases, fractions = zip(*run_until(body, phase, 4, tmp_path), strict=True)
    assert list(fractions) == sorted(fractions) and fractions[-1] < end and phases[-1] == phase


def test_pieces_add_up_in_any_order_and_never_go_back(tmp_path):
    reports = []
    new_piece = job_run(tmp_path, lambda *progress: reports.append(progress)).pieces("folds", 2)
    first, second = new_piece(), new_piece()
    for piece, fraction in [(first, 0.5), (second, 0.2), (first, 0.4), (second, 1), (first, 1)]:
        piece.report("sampling", fraction)
    assert reports == [("folds", fraction) for fraction in (0.25, 0.35, 0.35, 0.75, 1)]
