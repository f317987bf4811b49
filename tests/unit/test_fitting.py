"""What happens around the sampler, whose place a scripted one takes, and how a fit is stored."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ordfit import fitting, sampling
from ordfit.analysis.uncertainty import uncertainty_of
from ordfit.data.table import Table
from ordfit.inference.posterior.draws import STATISTICS, Posterior, Tuning
from ordfit.inference.run import Run, Stopped
from ordfit.likelihood.values import UNSEEN
from ordfit.limits import Limits
from ordfit.model.design.build import build_design
from ordfit.model.design.encoding import encode
from ordfit.model.parameters import flatten, parameter_names, unflatten
from ordfit.model.request import JobRequest
from ordfit.results.fit import FitGone, StoredFit
from ordfit.results.storage import fit_format as parts
from tests.support.requests import design, refusal

LEVELS, DRAWS = 100, 2000
DATA = {"y": [1, 2, 3] * LEVELS, "x": [0, 1] * 150, "g": np.repeat(np.arange(LEVELS), 3).tolist()}


def design_of(**options):
    request = JobRequest.model_validate({"formula": "y ~ x + (1 + x | g)", "data": []} | options)
    return build_design(request, Table.from_json(DATA, "/data", Limits()), Limits())


def posterior_of(model, fault=None):
    """Independent draws, which pass every diagnostic but the one that `fault` names."""
    random = np.random.default_rng(1)
    matrix = [-1, 1, 0, 1, 1, 0] + 0.05 * random.normal(size=(DRAWS, len(parameter_names(model))))
    effects = 0.1 * random.normal(size=(LEVELS, 2, DRAWS)).astype(np.float32)
    statistics = {name: np.zeros((4, DRAWS // 4)) for name in STATISTICS}
    statistics["energy"] = random.normal(size=(4, DRAWS // 4))
    match fault:
        case "high_rhat":
            matrix[:500, 2] += 0.03
        case "divergences" | "cs_boundary":
            statistics["diverging"][0, 0] = 1
        case "treedepth":
            statistics["tree_depth"][0, 0] = 10
        case "low_ebfmi":
            statistics["energy"] = statistics["energy"].cumsum(axis=1)
        case "group_rhat":
            effects[7, 1, :500] += 0.3
        case "slow_effect":
            effects[7, 1] = np.repeat(effects[7, 1, : DRAWS // 25], 25)
        case "second_mode":
            matrix[:500, 2] += 1
        case "pareto_k":
            effects[7, 0] = np.log(random.uniform(size=DRAWS)) * 2
    tuning = Tuning(4, DRAWS // 4, 100, 0.8, 10)
    return Posterior(unflatten(model, matrix, [effects]), tuning, statistics, 0.2 * (fault == "cs_boundary"))


@pytest.fixture
def fit(monkeypatch, tmp_path):
    """Fits a design on a sampler that shows these faults, run by run. `.reports` keeps the progress."""

    def fit(design, *faults, stop_at=None):
        class Scripted:
            def __init__(self, design, density, modes, run):
                pass

            def sample(self, run, effort):
                for fraction in (0, 0.5, 1):
                    run.report("sampling", fraction)
                return posterior_of(design.model, faults[effort])

        def report(phase, fraction):
            fit.reports.append((phase, fraction))
            if phase == stop_at:
                stop.set()

        stop, fit.reports = Event(), []
        monkeypatch.setattr(sampling, "Sampler", Scripted)
        monkeypatch.setattr(fitting, "_versions", lambda *_: {})  # which would need the toolchain
        return fitting.fit(design, Run(tmp_path, tmp_path, map, report, stop))

    return fit


@pytest.mark.parametrize(
    ("faults", "converged", "codes"),
    [
        ([None], [True], []),
        (["divergences", None], [False, True], []),
        (["high_rhat", "divergences", None], [False, False, True], []),
        (["divergences"] * 3, [False] * 3, ["divergences", "not_converged"]),
        (["cs_boundary"], [False], ["cs_boundary"]),
        (["group_rhat", None], [False, True], []),
        (["slow_effect"] * 3, [False] * 3, ["not_converged", "group_rhat"]),
        (["second_mode", None, None], [False] * 3, ["multimodal", "not_converged"]),
    ],
)
def test_runs_go_on_until_one_converges_and_progress_never_goes_back(fit, faults, converged, codes):
    result = fit(design_of(sampler={"seed": 1}), *faults).result
    assert [run.converged for run in result.diagnostics.runs] == converged
    assert [warning.code for warning in result.warnings] == codes
    phases, fractions = zip(*fit.reports, strict=True)
    assert list(fractions) == sorted(fractions)
    assert fractions[0] == 0 < 0.9 < fractions[-1] < 1
    assert ("resampling" in phases) == (len(faults) > 1)


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ("high_rhat", '"b[x]"'),
        ("divergences", "`sampler.adapt_delta`"),
        ("treedepth", "`sampler.max_treedepth`"),
        ("low_ebfmi", "4 chains"),
        ("group_rhat", '"r[g=7,x]"'),
        ("pareto_k", "/loo"),
    ],
)
def test_each_fault_has_its_warning_and_a_set_sampler_runs_once(fit, fault, named):
    result = fit(design_of(sampler={"draws": 500}), fault).result
    assert len(result.diagnostics.runs) == 1
    assert named in {warning.code: warning.message for warning in result.warnings}[fault]


@pytest.mark.parametrize("phase", ["summarising", "loo", "predicting"])
def test_a_stop_is_heeded_after_sampling(fit, phase):
    with pytest.raises(Stopped):
        fit(design_of(predict=[{"x": 1}]), None, stop_at=phase)
    assert fit.reports[-1][0] == phase


def test_predictions_past_the_limit_are_refused_before_the_fit():
    # Three categories at 4,000 draws, for each distinct row of a known level.
    rows, limits = {"x": [0, 1, 1], "g": [1, 1, 1]}, Limits(analysis_values=2 * 3 * 4000)
    assert len(design("y ~ x + (1 | g)", DATA, limits, predict=rows).predict) == 3
    [fault] = refusal("y ~ x + (1 | g)", DATA, limits=limits, predict=rows | {"x": [0, 1, 2]}).faults
    assert fault.pointer == "/predict"
    assert "36,000 probabilities" in fault.detail


@pytest.fixture
def saved(fit, monkeypatch):
    """A fit, its parts, a reader of them, and the names that the reader has asked for."""
    monkeypatch.setattr(parts, "DRAWS_BLOCK_BYTES", 4 * 8 * DRAWS)
    fitted = fit(design_of(), None)
    stored, asked = dict(fitted.parts()), []

    def read(names):
        asked.extend(names)
        return {name: stored[name] for name in names if name in stored}

    return fitted, stored, StoredFit(read), asked


def test_a_fit_reads_back_whole_without_its_design(saved):
    fitted, _, reader, _ = saved
    assert (reader.model, reader.result) == (fitted.model, fitted.result)
    assert_array_equal(reader.draws, flatten(fitted.model, fitted.parameters))
    np.testing.assert_equal(
        vars(uncertainty_of(reader).parameters().groups[0]), vars(fitted.parameters.groups[0])
    )
    np.testing.assert_equal(vars(reader.loo), vars(fitted.loo))
    np.testing.assert_equal(vars(reader.group_summaries(0)), vars(fitted.groups[0]))
    np.testing.assert_equal(reader.statistics, fitted.statistics)
    assert reader.covariance_root is reader.predictions is None


def test_new_rows_read_only_the_blocks_of_their_levels(saved):
    fitted, stored, reader, asked = saved
    rows = Table.from_json({"x": [0] * 4, "g": [99, "new", 2, 99]}, "", Limits())
    parameters, predictors = uncertainty_of(reader).at_rows(encode(fitted.model, rows, ""))
    assert predictors.groups[0].level.tolist() == [1, UNSEEN, 0, 1]
    assert_array_equal(parameters.groups[0].effects, fitted.parameters.groups[0].effects[[2, 99]])
    assert [name for name in asked if name.startswith("effects")] == ["effects/0/0", "effects/0/3"]
    assert reader.nbytes == pytest.approx(sum(len(stored[name]) for name in asked), rel=0.1)


def test_threads_that_share_a_fit_read_each_part_once(saved):
    fitted, _, reader, asked = saved
    wanted = [np.random.default_rng(seed).integers(LEVELS, size=5) for seed in range(40)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda levels: reader.effects(0, levels), wanted))
    assert_array_equal(found, fitted.parameters.groups[0].effects[np.array(wanted)])
    assert len(asked) == len(set(asked))


def test_a_deleted_fit_and_a_newer_format_are_told_apart(saved):
    _, stored, reader, _ = saved
    del stored["result"]
    with pytest.raises(FitGone):
        _ = reader.result
    stored["layout"] = json.dumps(json.loads(stored["layout"]) | {"format": parts.FORMAT + 1}).encode()
    with pytest.raises(ValueError, match="newer ordfit"):
        _ = reader.draws
